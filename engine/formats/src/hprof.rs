//! A heap dump in the HPROF format. Objects are identified by their addresses, and classes by their mirrors'.
//!
//! Readers expect the records of one kind to lie together, so names, classes, frames and traces all come
//! before the heap.

mod error;
mod losses;
mod objects;
mod stream;

use std::rc::Rc;
use std::time::SystemTime;

use jweft_model::{
    Class, ClassInfo, Detail, Frame, FrameId, FrameKind, SlotKind, Stacks, Thread, Walk,
};
use rustc_hash::FxHashMap;

pub use self::error::HprofError;
use self::losses::Losses;
use self::stream::{NO_TRACE, Stream, Tag};
use crate::hprof::error::Result;
use jweft_analysis::Selection;
use jweft_model::memo;
use jweft_session::DamagedSlots;
use jweft_session::Session;

const ROOT_UNKNOWN: u8 = 0xff;
const ROOT_JNI_LOCAL: u8 = 0x02;
const ROOT_JAVA_FRAME: u8 = 0x03;
const ROOT_MONITOR_USED: u8 = 0x07;
const ROOT_THREAD_OBJECT: u8 = 0x08;
/// The line of a native method.
const NATIVE_LINE: i32 = -3;

/// A class as the dump knows it.
struct Known {
    id: u64,
    serial: u32,
    info: Rc<ClassInfo>,
}

/// The dump's classes, in a fixed order.
struct Classes {
    order: Vec<Class>,
    known: FxHashMap<Class, Known>,
}

/// Writes the whole heap, with the stacks and roots of the selected threads.
pub fn write(
    session: &Session,
    selection: &Selection,
    taken: SystemTime,
    out: &mut dyn std::io::Write,
) -> Result<()> {
    let (vm, stacks) = (session.vm(), selection.stacks);
    let classes = Classes::read(session)?;
    let frames = distinct_frames(selection);
    let mut stream = Stream::start(out, taken)?;

    objects::name_members(&classes, &mut stream)?;
    for &frame in &frames {
        frame_names(stacks, frame, &mut stream)?;
    }
    for known in classes.order.iter().map(|class| &classes.known[class]) {
        let name = stream.name(&objects::internal_name(&known.info))?;
        stream.record(Tag::LoadClass, |record| {
            record
                .u32(known.serial)
                .u64(known.id)
                .u32(NO_TRACE)
                .u64(name)
        })?;
    }
    for &id in &frames {
        let (frame, [name, descriptor, file]) =
            (stacks.frame(id), frame_names(stacks, id, &mut stream)?);
        let class = stacks
            .method(frame.method)
            .holder
            .and_then(|class| classes.known.get(&class))
            .map_or(0, |known| known.serial);
        let line = if frame.line == Frame::NATIVE_LINE {
            NATIVE_LINE
        } else {
            frame.line
        };
        stream.record(Tag::Frame, |record| {
            record
                .u64(frame_id(id))
                .u64(name)
                .u64(descriptor)
                .u64(file)
                .u32(class)
                .u32(line as u32)
        })?;
    }
    stream.record(Tag::Trace, |record| record.u32(NO_TRACE).u32(0).u32(0))?;
    for (position, thread) in selection.iter().enumerate() {
        let frames: Vec<_> = java_frames(stacks, thread).collect();
        stream.record(Tag::Trace, |record| {
            record
                .u32(trace_serial(position))
                .u32(thread_serial(position))
                .u32(frames.len() as u32);
            frames
                .iter()
                .fold(record, |record, &frame| record.u64(frame_id(frame)))
        })?;
    }

    objects::write(session, &classes, &mut stream)?;
    let mut damage = DamagedSlots::default();
    session.each(selection, "writing roots", |position, thread| {
        let walk = vm.walk(thread, Detail::Slots);
        damage.add(thread, &walk);
        let handles = (session.warnings()).survive(
            "some JNI references are missing",
            vm.local_references(thread),
        )?;
        for object in
            (vm.loose_references(thread)?.into_iter()).chain(handles.into_iter().flatten())
        {
            stream.heap(ROOT_UNKNOWN, |record| record.object(Some(object)))?;
        }
        thread_roots(stacks, position, thread, &walk, &mut stream)
    })?;
    damage.report(session.warnings());
    let mut roots = Vec::new();
    let listed = vm.heap().roots(&mut |object, _| {
        roots.push(object);
        Ok(())
    });
    session
        .warnings()
        .survive("some of the VM's own roots are missing", listed)?;
    for object in roots {
        stream.heap(ROOT_UNKNOWN, |record| record.object(Some(object)))?;
    }
    Ok(stream.finish()?)
}

impl Classes {
    fn read(session: &Session) -> Result<Self> {
        let heap = session.vm().heap();
        let mut classes = Self {
            order: Vec::new(),
            known: FxHashMap::default(),
        };
        let mut unreadable = Losses::default();
        for class in heap.classes()? {
            let read = heap
                .class(class)
                .and_then(|info| Ok((info, heap.mirror(class)?)));
            if let Some((info, mirror)) = unreadable.survive(read)?
                && !classes.known.contains_key(&class)
            {
                classes.order.push(class);
                let id = mirror.map_or(class.address(), |mirror| mirror.address()).0;
                classes.known.insert(
                    class,
                    Known {
                        id,
                        serial: classes.order.len() as u32,
                        info,
                    },
                );
            }
        }
        unreadable.report("unreadable type", "left out", heap.warnings());
        Ok(classes)
    }
}

fn frame_id(frame: FrameId) -> u64 {
    frame.index() as u64 + 1
}

fn thread_serial(position: usize) -> u32 {
    position as u32 + 1
}

fn trace_serial(position: usize) -> u32 {
    NO_TRACE + thread_serial(position)
}

/// Hidden frames stay, as in the JVM's own dumps, since they hold locals too. Stubs are no methods.
fn is_method(stacks: &Stacks, frame: FrameId) -> bool {
    stacks.frame(frame).kind != FrameKind::Stub
}

fn java_frames<'a>(stacks: &'a Stacks, thread: &Thread) -> impl Iterator<Item = FrameId> + 'a {
    thread
        .stack
        .into_iter()
        .flat_map(|stack| stacks.frames(stack))
        .filter(|&frame| is_method(stacks, frame))
}

fn distinct_frames(selection: &Selection) -> Vec<FrameId> {
    let (mut seen_stacks, mut seen_frames, mut frames) = (Vec::new(), Vec::new(), Vec::new());
    for (thread, stack) in selection
        .iter()
        .filter_map(|thread| Some((thread, thread.stack?)))
    {
        memo(&mut seen_stacks, stack.index(), || {
            for frame in java_frames(selection.stacks, thread) {
                memo(&mut seen_frames, frame.index(), || frames.push(frame));
            }
        });
    }
    frames
}

fn frame_names(stacks: &Stacks, frame: FrameId, stream: &mut Stream) -> Result<[u64; 3]> {
    let method = stacks.method(stacks.frame(frame).method);
    let file = method.file.as_deref().unwrap_or("Unknown Source");
    // The format has no field for the mark. Readers show the file's name beside the line that is in doubt.
    let mark = if stacks.frame(frame).approximate {
        " [approximate]"
    } else {
        ""
    };
    Ok([
        stream.name(&method.name)?,
        stream.name(&method.descriptor)?,
        stream.name(&format!("{file}{mark}"))?,
    ])
}

fn thread_roots(
    stacks: &Stacks,
    position: usize,
    thread: &Thread,
    walk: &Walk,
    stream: &mut Stream,
) -> Result<()> {
    let Some(object) = thread.object else {
        return Ok(());
    };
    let serial = thread_serial(position);
    stream.heap(ROOT_THREAD_OBJECT, |record| {
        record
            .object(Some(object))
            .u32(serial)
            .u32(trace_serial(position))
    })?;
    let depth = java_frames(stacks, thread).count() as u32;
    let mut number = 0;
    for activation in &walk.activations {
        // What a stub holds goes to its caller, and to no frame if it has none.
        let frame = if number < depth { number } else { u32::MAX };
        for slot in &activation.slots {
            let Some(held) = slot.value.as_ref().ok().and_then(|value| value.object()) else {
                continue;
            };
            let tag = if slot.kind == SlotKind::JniLocal {
                ROOT_JNI_LOCAL
            } else {
                ROOT_JAVA_FRAME
            };
            stream.heap(tag, |record| {
                record.object(Some(held)).u32(serial).u32(frame)
            })?;
            if slot.kind == SlotKind::Monitor {
                stream.heap(ROOT_MONITOR_USED, |record| record.object(Some(held)))?;
            }
        }
        number += u32::from(is_method(stacks, activation.frame));
    }
    Ok(())
}
