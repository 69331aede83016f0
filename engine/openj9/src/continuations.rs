//! Continuations: the collector's lists of their objects, and the `J9VMContinuation` behind each.

use std::cell::OnceCell;

use jweft_model::{Class, Context, Error, Heap, Object, Result, searches};
use jweft_target::Address;

use crate::frame::{Entry, Interpreter, Start, Top};
use crate::heap::J9Heap;
use crate::image::Image;
use crate::layout::parts::continuation_lists;

const CLASS: &str = "jdk.internal.vm.Continuation";

/// The offsets of a `Continuation`'s fields.
struct Fields {
    class: Class,
    structure: u64,
    thread: u32,
    state: u64,
    link: u64,
}

/// What a `Continuation` says.
#[derive(Clone, Copy)]
pub struct Continuation {
    /// The `J9VMContinuation`, from its first run until it finishes.
    pub structure: Option<Address>,
    /// Its virtual thread, until it finishes.
    pub thread: Option<Object>,
    /// The `J9VMThread` that has claimed it, from just before it is mounted until just after it is unmounted.
    pub carrier: Option<Address>,
    pub is_finished: bool,
}

/// Reads the continuations of one VM.
#[derive(Default)]
pub struct Continuations {
    fields: OnceCell<Option<Fields>>,
}

impl Continuations {
    /// `None` if no continuation has ever been made.
    fn fields(&self, heap: &J9Heap) -> Result<Option<&Fields>> {
        if self.fields.get().is_none() {
            let fields = heap.boot_class(CLASS)?.map(|class| {
                let offset = |name| match heap.field(class, name)? {
                    Some(field) => Ok(field.offset),
                    None => Err(Error::unsupported(format!(
                        "this OpenJ9's Continuation has no field {name}"
                    ))),
                };
                Ok::<_, Error>(Fields {
                    class,
                    structure: offset("vmRef")?.into(),
                    thread: offset("vthread")?,
                    state: offset("state")?.into(),
                    link: offset("continuationLink")?.into(),
                })
            });
            let fields = fields.transpose()?;
            self.fields.get_or_init(|| fields);
        }
        Ok(self.fields.get().and_then(Option::as_ref))
    }

    /// Whether `class` is `Continuation` or a subclass.
    pub fn is_continuation(&self, heap: &J9Heap, class: Class) -> Result<bool> {
        let Some(fields) = self.fields(heap)? else {
            return Ok(false);
        };
        Ok(heap
            .ancestry(class)?
            .iter()
            .any(|&(ancestor, _)| ancestor == fields.class))
    }

    /// Reads the `Continuation` that `object` is.
    #[inline]
    pub fn read(&self, heap: &J9Heap, object: Object) -> Result<Continuation> {
        let (image, address) = (&heap.image, object.address());
        let fields = self
            .fields(heap)?
            .ok_or_else(|| Error::corrupt("the continuation", address, "it is none"))?;
        let state = image
            .word(address + fields.state)
            .reading("the continuation", address)?;
        let bits = &image.layout.continuations.get()?.state;
        Ok(Continuation {
            is_finished: state & bits.finished != 0,
            structure: image.pointer(address + fields.structure)?.non_null(),
            thread: heap.reference(object, fields.thread)?,
            carrier: Address(state & bits.carrier).non_null(),
        })
    }

    /// Every continuation that has started, by address, and as a rule the others too.
    pub fn all(&self, heap: &J9Heap) -> Result<Vec<Object>> {
        let Some(fields) = self.fields(heap)? else {
            return Ok(Vec::new());
        };
        let (image, layout) = (&*heap.image, &heap.image.layout);

        let mut found = Vec::new();
        let mut last_class = None;
        let mut accept = |class| {
            if last_class != Some(class) && self.is_continuation(heap, class)? {
                last_class = Some(class);
            }
            Ok::<_, Error>(last_class == Some(class))
        };

        let heads = match layout.continuation_lists.get() {
            Ok(lists) => heads(image, lists, heap.collecting)?,
            Err(error) => {
                image
                    .warnings
                    .note(format!("{error}; the heap was searched instead"));
                None
            }
        };
        let mut complete = heads.is_some();
        for (head, current) in heads.into_iter().flatten() {
            // The collector doesn't treat a link as a reference, so an object that it has copied keeps its own.
            let chain = image.follow("the list of continuations", head, |address| {
                match heap
                    .current(address)
                    .filter(|&object| heap.class_of(object).and_then(&mut accept).unwrap_or(false))
                {
                    Some(object) => found.push(object),
                    None => {
                        return Err(Error::corrupt(
                            "the list of continuations",
                            address,
                            "no continuation is there",
                        ));
                    }
                }
                heap.decode(address + fields.link)
            });
            image.memory().check_cancelled()?;
            if let Err(error) = chain
                .as_ref()
                .map_err(|error| format!("{error}; the heap was searched instead"))
                && current
            {
                image.warnings.note(error);
                complete = false;
            }
        }
        if !complete {
            let mut verdicts = rustc_hash::FxHashMap::default();
            searches::threads_and_continuations(heap, &mut |object, class| {
                let verdict = *verdicts
                    .entry(class)
                    .or_insert_with(|| accept(class).unwrap_or(false));
                found.extend(verdict.then_some(object));
                Ok(())
            })?;
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }
}

/// The first object of each list, and whether the list is sure to be current. `None` if the VM keeps no lists.
///
/// A new continuation waits in its creator's buffer until that fills or a collection comes. A collection sets each
/// list aside and builds it anew, and what it set aside is stale once it is done with it.
fn heads(
    image: &Image,
    layout: &continuation_lists::Layout,
    collecting: bool,
) -> Result<Option<Vec<(Address, bool)>>> {
    let gc = image.pointer(image.vm + image.layout.vm.gc)?;
    if let Some(option) = layout.gc.option
        && Some(image.u32(gc + option)?) == layout.options.disabled
    {
        return Ok(None);
    }
    let first = image.pointer(gc + layout.gc.lists)?;
    let mut heads = Vec::new();
    for list in image.list("the lists of continuations", first, layout.list.next)? {
        heads.push((image.pointer(list + layout.list.head)?, true));
        if collecting {
            heads.push((image.pointer(list + layout.list.prior)?, false));
        }
    }
    for thread in image.threads()? {
        let Some(environment) = image.pointer(thread + layout.thread.gc)?.non_null() else {
            continue;
        };
        let buffers = environment + layout.environment.delegate + layout.delegate.buffers;
        if let Some(buffer) = image
            .pointer(buffers + layout.buffers.continuations)?
            .non_null()
        {
            heads.push((image.pointer(buffer + layout.buffer.head)?, true));
        }
    }
    Ok(Some(heads))
}

impl Image {
    /// The `J9JavaStack` that a `J9VMContinuation` holds.
    pub fn stack_in(&self, structure: Address) -> Result<Address> {
        self.pointer(structure + self.layout.continuations.get()?.continuation.stack)
            .reading("the continuation", structure)
    }

    /// Whether a `J9JavaStack` was made for a continuation, whoever holds it now.
    pub fn is_virtual(&self, stack: Address) -> Result<bool> {
        let flag = self
            .layout
            .stack
            .is_virtual
            .map(|member| self.u32(stack + member));
        Ok(flag
            .transpose()
            .reading("the Java stack", stack)?
            .is_some_and(|flag| flag != 0))
    }

    /// The frames that a `J9VMContinuation` holds: its own while it is unmounted, and else its carrier's.
    #[inline]
    pub fn continuation_start(&self, structure: Address) -> Result<Start> {
        let fields = &self.layout.continuations.get()?.continuation;
        let read = |member| {
            self.pointer(structure + member)
                .reading("the continuation", structure)
        };
        let (sp, pc) = (read(fields.sp)?, read(fields.pc)?);
        Ok(Start {
            top: Top::Recorded(Interpreter {
                sp,
                pc,
                literals: read(fields.literals)?,
                arg0: read(fields.arg0)?,
            }),
            j2i_frame: read(fields.j2i_frame)?,
            decompilations: read(fields.decompilations)?,
            entry: Entry {
                i2j: structure + fields.i2j,
                registers: structure + fields.registers,
                older: read(fields.older_entry)?,
                os_position: None,
            },
            stack: self.stack(self.stack_in(structure)?)?,
            approximate: false,
            thread: None,
            displaced_from: None,
            continuation: Some(structure),
        })
    }
}
