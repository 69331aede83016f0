//! A core that is cut short before the JVM's own data.
//!
//! Every Java thread is found from variables in the JVM's library, which lies near the end of a core. The library's
//! file has only their initial values, so there is no Java answer. The OS threads' registers and the stacks that come
//! before the cut still give native frames and stack sizes.

use std::rc::Rc;

use jweft_model::{
    Array, Cause, Class, ClassInfo, Description, Detail, End, Error, Field, Found, Heap, Monitor,
    Object, OsStack, Reach, Result, Stacks, Step, Thread, Value, Vm, Wait, Walk, Warnings,
};
use jweft_target::{Address, GapCause, Mapping, Memory, Process, Registers};

const LOST: &str = "the core is cut short before the JVM's own data";

/// Stands in for a JVM of which nothing can be read: whatever is asked of it fails, and says why.
pub struct LostVm {
    process: Rc<Process>,
    description: Description,
    stacks: Rc<Stacks>,
    warnings: Warnings,
}

/// What to tell the user, if a cut is why opening the JVM failed with `error`.
pub fn diagnose(process: &Process, error: &Error) -> Option<String> {
    let cut = |mapping: &Mapping| match mapping.gap?.cause {
        GapCause::CutShort { size, full_size } if mapping.writable => Some((size, full_size)),
        _ => None,
    };
    let mut mappings = process.mappings().iter();
    let (size, full_size) = match (error.cause(), process.module_named("libjvm.so")) {
        _ if error.is_cancelled() => None,
        (Cause::Fault(fault), _) => match process.mapping_at(fault.address)?.gap?.cause {
            GapCause::CutShort { size, full_size } => Some((size, full_size)),
            _ => None,
        },
        // OpenJ9 has a library of this name too, which loads the others and so lies above them.
        (_, Some(jvm)) => mappings
            .filter(|it| it.path.as_deref() == Some(jvm.path()))
            .find_map(cut),
        // The cut may have taken the libraries' names.
        (_, None) if process.threads().is_empty() => mappings.find_map(cut),
        (_, None) => None,
    }?;
    let loss =
        format!("{LOST}, with {size} of {full_size} bytes, so it has no Java threads to show");
    let threads = process.threads();
    if threads.is_empty() {
        return Some(format!(
            "{loss}. Its list of OS threads is lost too. Copy it again or take another"
        ));
    }
    let stacks = threads
        .iter()
        .filter(|it| has_stack(process, it.tid))
        .count();
    Some(format!(
        "{loss}. Copy it again, or raise the size limit and take another. It has the registers of {} OS threads and the \
         stacks of {stacks}: see `cstack --native` and `nmt-stacks`",
        threads.len()
    ))
}

/// Whether the target holds the memory at an OS thread's stack pointer.
pub fn has_stack(process: &Process, tid: u32) -> bool {
    let sp = process.registers(tid).and_then(Registers::sp);
    sp.is_some_and(|sp| process.memory().u64(sp).is_ok())
}

impl LostVm {
    pub fn new(process: Rc<Process>) -> Self {
        let warnings = Warnings::default();
        warnings.gap(format!(
            "Java frames, and the threads' names and roles, are missing: {LOST}. A stack that is lost too is taken to end with its mapping"
        ));
        Self {
            description: Description {
                name: "unknown JVM",
                version: String::new(),
                release: None,
                collector: None,
                stacks_in_heap: !process
                    .modules()
                    .iter()
                    .any(|it| it.name().starts_with("libj9vm")),
            },
            stacks: Rc::default(),
            warnings,
            process,
        }
    }
}

fn lost<T>() -> Result<T> {
    Err(Error::not_found(LOST))
}

/// Defines methods that fail with [`LOST`].
macro_rules! lost_methods {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $(_: $argument),*) -> Result<$result> { lost() })*
    };
}

impl Vm for LostVm {
    fn description(&self) -> &Description {
        &self.description
    }

    fn heap(&self) -> &dyn Heap {
        self
    }

    fn stacks(&self) -> &Rc<Stacks> {
        &self.stacks
    }

    fn trace(&self, thread: &mut Thread) {
        thread.error = Some(LOST.to_owned().into());
    }

    fn walk(&self, _: &Thread, _: Detail) -> Walk {
        Walk {
            activations: Vec::new(),
            end: End::Broken(LOST.into()),
        }
    }

    /// Code outside every library is the JVM's, and only its data tells how large such a frame is.
    fn step(&self, _: u32, registers: &Registers, _: bool) -> Result<Option<Step>> {
        let generated = registers.pc().filter(|&pc| {
            self.process.module_at(pc).is_none()
                && self.process.mapping_at(pc).is_some_and(|it| it.executable)
        });
        generated.map_or(Ok(None), |pc| {
            Err(Error::not_found(format!(
                "Java frames begin at {pc}, and {LOST}"
            )))
        })
    }

    lost_methods! {
        fn platform_threads() -> Vec<Thread>;
        fn find_virtual_threads(Reach) -> Found;
        fn read_virtual_threads(&[Object], &mut dyn FnMut(Thread) -> Result<()>) -> ();
        fn bare_continuations() -> Vec<Thread>;
        fn thread_at(Address) -> Thread;
        fn code(Class, Option<&str>) -> Vec<jweft_model::Code>;
        fn wait(&Thread) -> Option<Wait>;
        fn is_suspended(&Thread) -> bool;
        fn monitor(Object) -> Monitor;
        fn os_stacks() -> Vec<OsStack>;
        fn details(&Thread) -> Vec<(&'static str, String)>;
        fn inconsistencies(&Thread) -> Vec<String>;
    }
}

impl Heap for LostVm {
    fn memory(&self) -> &Memory {
        self.process.memory()
    }

    fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    lost_methods! {
        fn object_at(Address) -> Object;
        fn class_of(Object) -> Class;
        fn measure(Object) -> jweft_model::Measured;
        fn reference(Object, u32) -> Option<Object>;
        fn array(Object) -> Array;
        fn element(Object, u32) -> Option<Object>;
        fn elements(Object, u32, &mut [u8]) -> ();
        fn class(Class) -> Rc<ClassInfo>;
        fn classes() -> Vec<Class>;
        fn boot_class(&str) -> Option<Class>;
        fn static_value(Class, &Field) -> Value;
        fn mirror(Class) -> Option<Object>;
        fn mirrored(Object) -> Option<Class>;
        fn used_bytes() -> u64;
        fn regions() -> Vec<jweft_model::Region>;
        fn walk_region(&jweft_model::Region, &mut jweft_model::RegionWalk) -> ();
        fn roots(&mut dyn FnMut(Object, jweft_model::RootKind) -> Result<()>) -> ();
    }
}
