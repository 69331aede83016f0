//! What a word that native code holds stands for: generated code, a structure of the VM, or one of JNI's handles.

use jweft_target::Address;

use crate::{Class, Field, FrameId, MethodId, Object, Result, Slot, Thread};

/// The kinds of [`Identity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityKind {
    /// A compiled Java method.
    Code,
    /// HotSpot's interpreter, which the VM generates.
    Interpreter,
    /// Other generated code.
    Stub,
    /// The VM's structure for a method.
    Method,
    /// The VM's structure for a class.
    Class,
    /// The VM's structure for a thread, which holds its `JNIEnv`.
    Thread,
    /// An object in the heap.
    Object,
    /// No address, but the 32 bits that a field would hold of an object's.
    CompressedReference,
    /// A JNI reference.
    Handle,
    /// A `jmethodID`.
    MethodId,
    /// A `jfieldID`.
    FieldId,
    /// A thread's stack.
    Stack,
    /// The pages at the end of a stack that catch an overflow.
    StackGuard,
    /// An executable or a library.
    Library,
    /// Any other mapped file.
    File,
    /// Mapped memory of which nothing more is known.
    Memory,
    /// Nothing is mapped there.
    Unmapped,
}

impl IdentityKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Interpreter => "interpreter",
            Self::Stub => "stub",
            Self::Method => "method",
            Self::Class => "class",
            Self::Thread => "thread",
            Self::Object => "object",
            Self::CompressedReference => "compressed-reference",
            Self::Handle => "handle",
            Self::MethodId => "method-id",
            Self::FieldId => "field-id",
            Self::Stack => "stack",
            Self::StackGuard => "stack-guard",
            Self::Library => "library",
            Self::File => "file",
            Self::Memory => "memory",
            Self::Unmapped => "unmapped",
        }
    }
}

/// What is at an address. Its texts are untrusted.
#[derive(Clone, Debug)]
pub struct Identity {
    /// What sort of thing it is.
    pub kind: IdentityKind,
    /// Which one: a method, a stub, a class, a thread, a symbol or a path. Empty if it has no name.
    pub name: String,
    /// Bytes from the thing's start; in a file, from the file's.
    pub offset: u64,
    /// What more there is to say: a compiler and its tier, a library, a field, a value.
    pub detail: Option<String>,
    /// The object that it is, is in, or stands for.
    pub object: Option<Object>,
    /// The Java frames at that place in code or in a stack, innermost first.
    pub frames: Vec<FrameId>,
}

impl Identity {
    /// The start of a thing of which only the name is known.
    pub fn new(kind: IdentityKind, name: impl ToString) -> Self {
        Self {
            kind,
            name: name.to_string(),
            offset: 0,
            detail: None,
            object: None,
            frames: Vec::new(),
        }
    }

    /// The same, `offset` bytes on.
    pub fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }
}

/// How long a JNI reference lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Until its native method returns.
    Local,
    /// Until it is deleted.
    Global,
    /// The same, but it doesn't keep its object alive.
    Weak,
}

impl Lifetime {
    /// JNI's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Global => "global",
            Self::Weak => "weak global",
        }
    }
}

/// A `jobject` that is in use.
#[derive(Clone, Copy, Debug)]
pub struct JniReference {
    /// Which kind it is.
    pub lifetime: Lifetime,
    /// `None` once a weak reference's object has been collected.
    pub object: Option<Object>,
}

/// What a `jfieldID` tells.
pub enum JniField {
    /// The field, and the class that declares it.
    Declared(Class, Field),
    /// Only this offset, in objects of any class.
    Offset(u32),
}

/// Looks up words that may be anything. `None` says that a word is not of the kind that was asked about.
pub trait Pointers {
    /// The generated code, or the structure for a method or a class, at `address`.
    fn identify(&self, address: Address) -> Result<Option<Identity>>;

    /// The platform thread's structure that `address` is in.
    fn enclosing_thread(&self, address: Address) -> Result<Option<Address>>;

    /// The object that covers `address`. Only [`Heap::object_at`](crate::Heap::object_at) tells if it is a current one.
    fn enclosing_object(&self, address: Address) -> Result<Option<Object>>;

    /// The address that a compressed reference would stand for.
    fn decompress(&self, reference: u32) -> Option<Address>;

    /// A JNI reference that no thread owns.
    fn shared_reference(&self, handle: Address) -> Result<Option<JniReference>>;

    /// The JNI local references of an OS thread that the slots of its native methods may lack.
    fn further_local_references(&self, thread: &Thread) -> Result<Vec<Slot>>;

    /// The method of a `jmethodID`.
    fn jni_method(&self, id: Address) -> Result<Option<MethodId>>;

    /// The field of a `jfieldID`.
    fn jni_field(&self, id: Address) -> Result<Option<JniField>>;
}
