//! Builds what a command would have read from a JVM.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use jweft_model::{
    End, Frame, FrameId, FrameKind, Location, Method, Object, Peer, Pin, PinReason, SlotKind,
    Stacks, State, Thread,
};
use jweft_session::{Brief, Content, SlotValue};
use jweft_snapshot::{
    Crash, Key, NativeFrame, Resource, ResourceKind, Snapshot, Source, SourceKind, Time,
};
use jweft_target::{Address, Signal};
use jweft_unwind::Found;

pub const PARK: &str = "java.util.concurrent.locks.LockSupport.park:221";
pub const SLEEP: &str = "java.lang.Thread.sleep:540";
pub const RUN: &str = "java.lang.VirtualThread.run:456";

/// The threads of a synthetic JVM. Each is named by its index, as in a snapshot.
#[derive(Default)]
pub struct SyntheticJvm {
    pub stacks: Rc<Stacks>,
    pub threads: Vec<Thread>,
}

impl SyntheticJvm {
    /// A frame written as `class.method:line`. `native` may stand for the line, and ` hidden`, ` compiled` or
    /// ` inlined` may follow.
    pub fn frame(&self, text: &str) -> FrameId {
        let (place, how) = text.split_once(' ').unwrap_or((text, ""));
        let (method, line) = place.split_once(':').unwrap();
        let (class, name) = method.rsplit_once('.').unwrap();
        let outermost = class.rsplit('.').next().and_then(|it| it.split('$').next());
        let method = self.stacks.intern_method(Method {
            class: class.into(),
            file: outermost.map(|it| format!("{it}.java").into()),
            ..Method::stub(name)
        });
        let (line, kind) = match (line, how) {
            ("native", _) => (Frame::NATIVE_LINE, FrameKind::NativeMethod),
            (_, "compiled") => (line.parse().unwrap(), FrameKind::Compiled),
            (_, "inlined") => (line.parse().unwrap(), FrameKind::Inlined),
            _ => (line.parse().unwrap(), FrameKind::Interpreted),
        };
        self.stacks.intern_frame(Frame {
            method,
            line,
            kind,
            hidden: how == "hidden",
            approximate: false,
        })
    }

    /// Adds an unmounted virtual thread with these frames, innermost first.
    pub fn virtual_thread(&mut self, id: i64, name: &str, state: State, frames: &[&str]) -> usize {
        let index = self.platform_thread(id, name, state, frames);
        let thread = &mut self.threads[index];
        (thread.is_virtual, thread.on_os) = (true, None);
        thread.continuation = Some(object(0x7200_0000 + 0x100 * id as u64));
        thread.stack_bytes = 256 * frames.len() as u64;
        index
    }

    /// Adds a platform thread, whose OS thread is 4000 + `id`.
    pub fn platform_thread(&mut self, id: i64, name: &str, state: State, frames: &[&str]) -> usize {
        let frames = Vec::from_iter(frames.iter().map(|it| self.frame(it)));
        self.threads.push(Thread {
            id: Some(id),
            state: Some(state),
            object: Some(object(0x7100_0000 + 0x100 * id as u64)),
            stack: Some(self.stacks.intern(&frames, End::Bottom)),
            ..Thread::of_os(4000 + id as u32, name)
        });
        self.threads.len() - 1
    }

    /// A continuation that belongs to no thread.
    pub fn continuation(&self, address: u64, state: State, frames: &[&str]) -> Thread {
        let frames = Vec::from_iter(frames.iter().map(|it| self.frame(it)));
        Thread {
            state: Some(state),
            continuation: Some(object(address)),
            stack: Some(self.stacks.intern(&frames, End::Bottom)),
            ..Thread::default()
        }
    }

    /// Puts a virtual thread on a new carrier with this id, and returns the carrier.
    pub fn mount(&mut self, thread: usize, carrier_id: i64) -> usize {
        let name = format!("ForkJoinPool-1-worker-{carrier_id}");
        let frames = [
            "jdk.internal.vm.Continuation.run:251",
            "java.util.concurrent.ForkJoinPool.runWorker:1977",
        ];
        let carrier = self.platform_thread(carrier_id, &name, State::Waiting, &frames);
        let [mounted, under] = self.threads.get_disjoint_mut([thread, carrier]).unwrap();
        mounted.on_os = under.on_os.clone();
        mounted.on_os.as_mut().unwrap().carrier = Peer::of(under);
        under.on_os.as_mut().unwrap().carries = Peer::of(mounted);
        carrier
    }

    /// Pins a mounted thread, because of the frame with this index.
    pub fn pin(&mut self, thread: usize, reason: PinReason, frame: usize) {
        let frame = Some(frame);
        self.threads[thread].on_os.as_mut().unwrap().pin = Some(Pin { reason, frame });
    }

    /// Says that frames are missing beneath those that a thread has.
    pub fn cut_stack(&mut self, thread: usize, why: &str) {
        let stack = self.threads[thread].stack.as_mut().unwrap();
        let frames = Vec::from_iter(self.stacks.frames(*stack));
        *stack = self.stacks.intern(&frames, End::Broken(why.into()));
    }

    /// A segmentation fault in a library that a thread has called.
    pub fn crash(&self, thread: usize) -> Crash {
        let thread = self.threads[thread].clone();
        Crash {
            signal: SEGMENTATION_FAULT,
            message: None,
            os_tid: thread.os_tid().unwrap(),
            frame: native_frame("inflate_block", "libcodec.so"),
            thread: Some(thread),
            registers: None,
            code: None,
            touched: None,
            is_stack_overflow: false,
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let source = Source {
            kind: SourceKind::Jvm {
                name: "HotSpot",
                collector: Some("G1"),
            },
            version: Some("25.0.1+8".into()),
            release: Some(25),
            pid: Some(4000),
            time: Some(Time::Exact(
                SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600),
            )),
        };
        let mut snapshot =
            Snapshot::new(source, self.stacks.clone(), Rc::new(self.threads.clone()));
        for (index, thread) in self.threads.iter().enumerate() {
            if thread.state == Some(State::Runnable) && thread.on_os.is_none() {
                let carriers = Resource::new(ResourceKind::Carriers, Key::Unnamed, "".into());
                snapshot.awaited.set(index, carriers.awaited());
            }
        }
        snapshot
    }
}

impl From<&SyntheticJvm> for Snapshot {
    fn from(jvm: &SyntheticJvm) -> Self {
        jvm.snapshot()
    }
}

pub const SEGMENTATION_FAULT: Signal = Signal {
    number: 11,
    code: 1,
    address: Some(Address(0x10)),
};

pub fn object(address: u64) -> Object {
    Object::at(Address(address)).unwrap()
}

pub fn native_frame(symbol: &str, module: &str) -> NativeFrame {
    let pc = Address(0x7f00_0000_1040);
    NativeFrame {
        pc,
        instruction: pc,
        symbol: Some(symbol.into()),
        offset: Some(0x40),
        module: Some(module.into()),
        file: None,
        line: None,
        inlined: false,
        found: Found::Cfi,
    }
}

pub fn brief(address: u64, class: &str) -> Brief {
    Brief {
        lambda: None,
        address: object(address),
        class: class.into(),
        length: None,
        text: None,
        truncated: false,
        count: None,
        preview: None,
    }
}

pub fn string(address: u64, text: &str) -> Brief {
    Brief {
        length: Some(text.chars().count() as u32),
        text: Some(text.into()),
        ..brief(address, "java.lang.String")
    }
}

/// A slot in memory. `declaration` is a type and a name, as in `int count`, or empty.
pub fn slot(kind: SlotKind, index: u32, declaration: &str, content: Content) -> SlotValue {
    let (type_name, name) = declaration.split_once(' ').unzip();
    SlotValue {
        kind,
        index,
        name: name.map(Into::into),
        type_name: type_name.map(Into::into),
        content,
        location: Location::Memory(Address(0x7300_0100 - 8 * u64::from(index))),
        stale: false,
    }
}

/// A small server: three threads alike, and one each that sleeps, runs, is pinned and is queued.
pub fn server() -> SyntheticJvm {
    let mut jvm = SyntheticJvm::default();
    jvm.platform_thread(3, "main", State::Waiting, &[PARK, "shop.Main.main:12"]);
    let lambda = "shop.Server$$Lambda.run:-1 hidden";
    for id in 31..34 {
        let frames = [
            PARK,
            "shop.Pool.take:40",
            "shop.Server.serve:21",
            lambda,
            RUN,
        ];
        jvm.virtual_thread(id, &format!("request-{id}"), State::Waiting, &frames);
    }
    let frames = [SLEEP, "shop.Cache.expire:77", RUN];
    jvm.virtual_thread(34, "", State::TimedWaiting, &frames);
    let running = jvm.virtual_thread(35, "report", State::Runnable, &["shop.Report.sum:9", RUN]);
    jvm.mount(running, 21);
    let frames = [
        PARK,
        "shop.Codec.refill:58",
        "shop.Codec.decode:native",
        RUN,
    ];
    let pinned = jvm.virtual_thread(36, "decoder", State::Waiting, &frames);
    jvm.mount(pinned, 22);
    jvm.pin(pinned, PinReason::NativeCall, 2);
    let frames = ["java.lang.Thread.yield:450", "shop.Mailer.send:15", RUN];
    jvm.virtual_thread(37, "mailer", State::Runnable, &frames);
    jvm
}

/// The index of the pinned thread in [`server`].
pub const DECODER: usize = 7;
