//! A synthetic VM with compressed references: its roots, its heap and its threads.

use std::collections::HashMap;
use std::rc::Rc;

use jweft_model::{Result, Vm};
use jweft_target::synthetic::Synthetic;
use jweft_target::{Address, Arch, Registers, Target};

use crate::blob::Blob;
use crate::frame::Interpreter;
use crate::layout::Layout;
use crate::linkage::{RAS_BLOB, RAS_EYECATCHER, SLOT, entry_frame};

pub const ARENA: Address = Address(0x10_0000);
const HEAP: Address = Address(0x4000_0000);
const LIBRARY: Address = Address(0x7f00_0000_0000);

/// The states of `VirtualThread`.
pub const NEW: u64 = 0;
pub const PARKED: u64 = 4;
pub const PINNED: u64 = 5;

/// The offsets that the VM's rules give the fields. They are spelt out, so that the back end's sums are checked.
pub mod offset {
    pub const STRING_VALUE: u64 = 4;
    pub const THREAD_ID: u64 = 8;
    pub const THREAD_NAME: u64 = 16;
    pub const THREAD_CONTINUATION: u64 = 28;
    pub const VIRTUAL_CONTINUATION: u64 = 32;
    pub const VIRTUAL_CARRIER: u64 = 36;
    pub const VIRTUAL_STATE: u64 = 40;
    pub const LINK: u64 = 4;
    pub const STRUCTURE: u64 = 8;
    pub const STATE: u64 = 16;
    pub const THREAD: u64 = 24;
}

/// A stack, with the registers of its innermost frame.
#[derive(Clone, Copy)]
pub struct Stack {
    /// The `J9JavaStack`.
    pub header: Address,
    pub top: Interpreter,
    pub j2i_frame: Address,
}

#[derive(Default)]
pub struct Classes {
    pub application: Address,
    bytes: Address,
    string: Address,
    thread: Address,
    virtual_thread: Address,
    continuation: Address,
}

/// A platform thread.
#[derive(Clone, Copy)]
pub struct Platform {
    pub object: Address,
    /// The `J9VMThread`.
    pub structure: Address,
    /// Where its buffer of new continuations has its first.
    pub buffer: Address,
}

/// A virtual thread.
#[derive(Clone, Copy)]
pub struct Virtual {
    pub object: Address,
    pub continuation: Address,
    /// The `J9VMContinuation`; null without a stack.
    pub structure: Address,
}

pub struct Builder {
    pub memory: Synthetic,
    pub layout: Rc<Layout>,
    pub ras: Address,
    pub vm: Address,
    pub classes: Classes,
    pub ancestors: HashMap<Address, Vec<u64>>,
    /// Where the class segment has its newest class.
    pub newest_class: Address,
    /// Where the collector's list has its first continuation.
    pub list: Address,
    /// The ends of the memory in use, outside the heap and in it.
    pub arena_top: Address,
    heap_top: Address,
    region: Address,
    last_id: u64,
}

impl Builder {
    /// `callInReturnPC`.
    pub const CALL_IN: u64 = LIBRARY.0 + 0x800;
    /// Where compiled code returns to the interpreter.
    pub const TO_INTERPRETER: u64 = LIBRARY.0 + 0x900;

    /// A VM without threads, whose structures are as `blob` says.
    pub fn new(blob: &[u8]) -> Self {
        let layout = Rc::new(Layout::resolve(&Blob::parse(blob).unwrap()).unwrap());
        let mut this = Self {
            memory: Synthetic::new(Arch::X86_64),
            layout: layout.clone(),
            ras: Address::NULL,
            vm: Address::NULL,
            classes: Classes::default(),
            ancestors: HashMap::new(),
            newest_class: Address::NULL,
            list: Address::NULL,
            arena_top: ARENA,
            heap_top: HEAP,
            region: Address::NULL,
            last_id: 0,
        };
        this.library();
        this.roots();
        this.load_blob(blob);
        this.boot_classes();
        this
    }

    /// Opens a copy of what has been built so far.
    pub fn open(&self) -> Result<Box<dyn Vm>> {
        crate::open(self.memory.process(), &crate::Layouts::default())
            .map(|vm| vm.expect("the library is there"))
    }

    /// An ELF header and one segment.
    fn library(&mut self) {
        let header = [
            u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"),
            0,
            3 | 62 << 16 | 1 << 32,
            0,
            64,
            0,
            64 << 32 | 56 << 48,
            1,
        ];
        let segment = [1 | 5 << 32, 0, 0, 0, 0x1000, 0x1000, 0x1000];
        self.memory
            .words(LIBRARY, &header)
            .words(LIBRARY + 64, &segment)
            .name(LIBRARY, "/synthetic/lib/default/libj9vm29.so");
    }

    fn roots(&mut self) {
        let layout = self.layout.clone();
        (self.ras, self.vm) = (self.allocate(512), self.allocate(1024));
        let level = self.allocate(64);
        self.memory
            .write(self.ras, RAS_EYECATCHER)
            .write(level, b"JRE 21 Linux amd64-64 (build synthetic)");
        let members = &layout.ras;
        self.fill(
            self.ras,
            &[
                (members.length, members.size),
                (members.vm, self.vm.0),
                (members.service_level, level.0),
                (members.main_thread_offset, layout.vm.main_thread),
                (members.next_thread_offset, layout.thread.next),
                (members.os_thread_offset, layout.thread.os_thread),
                (members.id_offset, layout.os_thread.tid),
            ],
        );

        self.newest_class = self.allocate(8);
        let segment = self.structure(&[
            (layout.segment.kind, layout.classes.segment),
            (layout.segment.base, self.newest_class.0),
        ]);
        let segments = self.structure(&[(layout.segments.first, segment.0)]);
        let (lists, walk) = (
            layout.continuation_lists.get().unwrap(),
            layout.heap_walk.get().unwrap(),
        );
        let list = self.structure(&[]);
        self.list = list + lists.list.head;
        self.region = self.structure(&[
            (walk.region.low, HEAP.0),
            (walk.region.kind, walk.kinds.ordered),
        ]);
        let regions = self.structure(&[(walk.regions.others, self.region.0)]);
        let gc = self.structure(&[
            (walk.gc.regions, regions.0),
            (lists.gc.lists, list.0),
            (lists.gc.option.unwrap(), 1),
        ]);
        let members = &layout.vm;
        self.fill(
            self.vm,
            &[
                (members.ras, self.ras.0),
                (members.gc, gc.0),
                (members.gc_policy, layout.policies.gencon),
                (members.call_in_return, Self::CALL_IN),
                (members.runtime_flags2, layout.objects.compressed),
                (members.class_segments, segments.0),
                (members.alignment, 8),
                (members.array_header, 8),
                (members.spine_header, 16),
            ],
        );
    }

    /// Makes `blob` the one that the VM has loaded.
    pub fn load_blob(&mut self, blob: &[u8]) {
        let address = LIBRARY + 0x10_0000;
        self.memory.write(address, blob);
        self.put(self.ras + RAS_BLOB, address.0);
    }

    fn boot_classes(&mut self) {
        const OBJECT: &str = "Ljava/lang/Object;";
        let references =
            |names: &[&'static str]| names.iter().map(|&name| (name, OBJECT)).collect();
        let object = self.class("java/lang/Object", None, 8, &[], &[]);
        let parent = Some(object);
        let mut fields: Vec<_> = references(&["name", "parkBlocker", "holder", "cont"]);
        fields.extend([("started", "Z"), ("tid", "J")]);
        let thread = self.class("java/lang/Thread", parent, 32, &fields, &[]);
        self.class(
            "java/lang/Thread$FieldHolder",
            parent,
            8,
            &[("threadStatus", "I")],
            &[],
        );
        let states = [("NEW", NEW), ("PARKED", PARKED), ("PINNED", PINNED)];
        fields = references(&["cont", "carrierThread"]);
        fields.push(("state", "I"));
        let virtual_thread = self.class(
            "java/lang/VirtualThread",
            Some(thread),
            48,
            &fields,
            &states,
        );
        fields = references(&["continuationLink", "vthread"]);
        fields.extend([("vmRef", "J"), ("state", "J")]);
        self.classes = Classes {
            application: self.class("com/example/App", parent, 8, &[], &[]),
            bytes: self.byte_array_class(object),
            string: self.class(
                "java/lang/String",
                parent,
                16,
                &[("value", "[B"), ("coder", "B")],
                &[],
            ),
            continuation: self.class("jdk/internal/vm/Continuation", parent, 32, &fields, &[]),
            thread,
            virtual_thread,
        };
    }

    /// Zeroed memory outside the heap.
    pub fn allocate(&mut self, size: u64) -> Address {
        let (address, size) = (self.arena_top, size.max(1).next_multiple_of(256));
        self.memory.write(address, &vec![0; size as usize]);
        self.arena_top = address + size;
        address
    }

    pub fn get(&self, address: Address) -> u64 {
        let mut bytes = [0; 8];
        self.memory.read(address, &mut bytes).unwrap();
        u64::from_le_bytes(bytes)
    }

    pub fn put(&mut self, address: Address, word: u64) {
        self.memory.words(address, &[word]);
    }

    pub fn put_narrow(&mut self, address: Address, word: u64) {
        self.memory.write(address, &(word as u32).to_le_bytes());
    }

    /// Stores words at offsets.
    pub fn fill(&mut self, structure: Address, members: &[(u64, u64)]) {
        for &(offset, word) in members {
            self.put(structure + offset, word);
        }
    }

    /// A new structure with words at offsets.
    pub fn structure(&mut self, members: &[(u64, u64)]) -> Address {
        let address = self.allocate(1024);
        self.fill(address, members);
        address
    }

    /// A new array of words.
    pub fn table(&mut self, words: &[u64]) -> Address {
        let address = self.allocate(8 * words.len() as u64);
        self.memory.words(address, words);
        address
    }

    /// Stores a self-relative pointer.
    pub fn relate(&mut self, pointer: Address, target: Address) {
        self.put_narrow(pointer, target.0.wrapping_sub(pointer.0));
    }

    /// Stores a self-relative pointer to a new `J9UTF8`.
    pub fn text(&mut self, pointer: Address, text: &str) {
        let address = self.allocate(2 + text.len() as u64);
        self.memory
            .write(address, &(text.len() as u16).to_le_bytes())
            .write(address + 2, text.as_bytes());
        self.relate(pointer, address);
    }

    fn object(&mut self, class: Address, size: u64) -> Address {
        let (object, size) = (self.heap_top, size.next_multiple_of(8).max(16));
        self.memory.write(object, &vec![0; size as usize]);
        self.put_narrow(object, class.0);
        self.heap_top = object + size;
        let high = self.layout.heap_walk.get().unwrap().region.high;
        self.put(self.region + high, self.heap_top.0);
        object
    }

    pub fn string(&mut self, text: &str) -> Address {
        let bytes = self.object(self.classes.bytes, 8 + text.len() as u64);
        self.put_narrow(bytes + 4, text.len() as u64);
        self.memory.write(bytes + 8, text.as_bytes());
        let string = self.object(self.classes.string, 16);
        self.put_narrow(string + offset::STRING_VALUE, bytes.0);
        string
    }

    fn thread_object(&mut self, class: Address, size: u64, name: &str) -> Address {
        let (object, name) = (self.object(class, size), self.string(name));
        self.last_id += 1;
        self.put(object + offset::THREAD_ID, self.last_id);
        self.put_narrow(object + offset::THREAD_NAME, name.0);
        object
    }

    /// A parked platform thread. The target has no OS thread for it, as in a dump from a forked child.
    pub fn platform_thread(&mut self, name: &str, stack: Stack) -> Platform {
        let layout = self.layout.clone();
        let object = self.thread_object(self.classes.thread, 32, name);
        let os_thread = self.structure(&[(layout.os_thread.tid, 1000 + self.last_id)]);
        let (omr, buffer) = (self.structure(&[]), self.structure(&[]));
        let lists = layout.continuation_lists.get().unwrap();
        let buffers = lists.environment.delegate + lists.delegate.buffers;
        let gc = self.structure(&[(buffers + lists.buffers.continuations, buffer.0)]);
        let members = &layout.thread;
        let structure = self.structure(&[
            (members.object, object.0),
            (members.carrier.unwrap(), object.0),
            (members.os_thread, os_thread.0),
            (members.omr, omr.0),
            (lists.thread.gc, gc.0),
            (members.public_flags, layout.threads.parked),
        ]);
        self.hold(structure, self.thread_registers(), stack);

        let main = Address(self.get(self.vm + layout.vm.main_thread)).non_null();
        let main = main.unwrap_or(structure);
        self.put(self.vm + layout.vm.main_thread, main.0);
        self.put(structure + members.next, self.get(main + members.next));
        self.put(main + members.next, structure.0);
        Platform {
            object,
            structure,
            buffer: buffer + lists.buffer.head,
        }
    }

    /// A virtual thread whose continuation becomes the first of the list or buffer that has its head at `head`.
    pub fn virtual_thread(
        &mut self,
        name: &str,
        state: u64,
        stack: Option<Stack>,
        head: Address,
    ) -> Virtual {
        let object = self.thread_object(self.classes.virtual_thread, 48, name);
        let continuation = self.object(self.classes.continuation, 32);
        self.put_narrow(object + offset::VIRTUAL_CONTINUATION, continuation.0);
        self.put_narrow(object + offset::VIRTUAL_STATE, state);
        self.put_narrow(continuation + offset::THREAD, object.0);
        self.put_narrow(continuation + offset::LINK, self.get(head));
        self.put(head, continuation.0);
        let structure = stack.map_or(Address::NULL, |stack| {
            let member = self
                .layout
                .unmounted_locks
                .get()
                .unwrap()
                .continuation
                .thread;
            let structure = self.structure(&[(member, object.0)]);
            self.hold(structure, self.continuation_registers(), stack);
            structure
        });
        self.put(continuation + offset::STRUCTURE, structure.0);
        Virtual {
            object,
            continuation,
            structure,
        }
    }

    fn thread_registers(&self) -> [u64; 6] {
        let of = &self.layout.thread;
        [of.sp, of.pc, of.literals, of.arg0, of.j2i_frame, of.stack]
    }

    fn continuation_registers(&self) -> [u64; 6] {
        let of = &self.layout.continuations.get().unwrap().continuation;
        [of.sp, of.pc, of.literals, of.arg0, of.j2i_frame, of.stack]
    }

    fn hold(&mut self, structure: Address, members: [u64; 6], stack: Stack) {
        let top = stack.top;
        let words = [
            top.sp,
            top.pc,
            top.literals,
            top.arg0,
            stack.j2i_frame,
            stack.header,
        ];
        for (member, word) in members.into_iter().zip(words) {
            self.put(structure + member, word.0);
        }
    }

    /// Has the interpreter run `thread` at `top`, which the `J9VMThread` doesn't record. Returns the OS registers.
    pub fn interpret(&mut self, thread: Platform, top: Interpreter) -> Registers {
        let (layout, c_stack) = (self.layout.clone(), self.allocate(1024));
        let (object, saved, members) = (
            c_stack + 256,
            c_stack + 512,
            &layout.compressed_interpreter.get().unwrap().state,
        );
        self.put(saved - entry_frame::SP - SLOT, LIBRARY.0 + 0x100);
        let state = [
            (members.vm, self.vm),
            (members.thread, thread.structure),
            (members.arg0, top.arg0),
            (members.literals, top.literals),
        ];
        self.fill(object, &state.map(|(member, word)| (member, word.0)));
        let entry = self.structure(&[(layout.entry.registers, saved.0)]);
        self.put(thread.structure + layout.thread.entry, entry.0);
        self.put(
            thread.structure + layout.thread.public_flags,
            layout.threads.vm_access,
        );
        let mut registers = Registers::new(Arch::X86_64);
        registers.set_sp(c_stack);
        registers.set_pc(LIBRARY + 0x200);
        registers.set(Arch::X86_64.register_number("r12").unwrap(), top.pc.0);
        registers
    }

    /// The first step of mounting: the class library pairs the threads, and the VM claims the continuation.
    pub fn pair(&mut self, thread: Virtual, carrier: Platform) {
        self.put_narrow(thread.object + offset::VIRTUAL_CARRIER, carrier.object.0);
        self.put_narrow(
            carrier.object + offset::THREAD_CONTINUATION,
            thread.continuation.0,
        );
        self.put(
            carrier.structure + self.layout.thread.object,
            thread.object.0,
        );
        self.put(thread.continuation + offset::STATE, carrier.structure.0);
    }

    /// The second: the VM swaps the stacks.
    pub fn swap(&mut self, thread: Virtual, carrier: Platform) {
        for (ours, theirs) in self
            .continuation_registers()
            .into_iter()
            .zip(self.thread_registers())
        {
            let (ours, theirs) = (thread.structure + ours, carrier.structure + theirs);
            let words = (self.get(ours), self.get(theirs));
            self.put(ours, words.1);
            self.put(theirs, words.0);
        }
    }

    /// The last: it records the continuation as current.
    pub fn record(&mut self, thread: Virtual, carrier: Platform) {
        let member = self.layout.thread.continuation.unwrap();
        self.put(carrier.structure + member, thread.structure.0);
    }
}
