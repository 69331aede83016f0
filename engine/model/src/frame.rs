//! A Java frame as a stack trace shows it.

use std::rc::Rc;

use crate::{Class, Kind, MethodId};

/// A method, by name. Stubs of the VM are methods with an empty class name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Method {
    /// As `Class.getName()` gives it.
    pub class: Rc<str>,
    /// The method's own name.
    pub name: Rc<str>,
    /// As in `(J)V`; empty where unknown.
    pub descriptor: Rc<str>,
    /// The source file's name.
    pub file: Option<Rc<str>>,
    /// The declaring class, where the method was read from a VM.
    pub holder: Option<Class>,
}

impl Method {
    /// Whether it has this name, and is declared by this class.
    pub fn is(&self, class: &str, name: &str) -> bool {
        &*self.name == name && &*self.class == class
    }

    /// As in `shop.Cart.add(java.lang.String, int)`. Untrusted text.
    pub fn signature(&self) -> String {
        let parameters = Vec::from_iter(Kind::parameters(&self.descriptor).map(Kind::spell));
        format!("{}.{}({})", self.class, self.name, parameters.join(", "))
    }

    /// Code that the VM generated for its own purposes.
    pub fn stub(name: &str) -> Self {
        Self {
            class: "".into(),
            name: name.into(),
            descriptor: "".into(),
            file: None,
            holder: None,
        }
    }
}

/// How a frame is being run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// By the interpreter.
    Interpreted,
    /// As the outermost method of a piece of compiled code.
    Compiled,
    /// Inside its caller's compiled code.
    Inlined,
    /// A method declared `native`.
    NativeMethod,
    /// The VM's own glue. Always hidden.
    Stub,
    /// The source, such as a thread dump, doesn't say.
    Unknown,
}

impl FrameKind {
    /// The word used in records.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Interpreted => Some("interpreted"),
            Self::Compiled => Some("compiled"),
            Self::Inlined => Some("inlined"),
            Self::NativeMethod => Some("native-method"),
            Self::Stub => Some("stub"),
            Self::Unknown => None,
        }
    }
}

/// One line of a stack trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What is running.
    pub method: MethodId,
    /// As `StackTraceElement.getLineNumber()`: see [`Frame::NO_LINE`] and [`Frame::NATIVE_LINE`].
    pub line: i32,
    /// How it is run.
    pub kind: FrameKind,
    /// `Thread.getStackTrace()` leaves it out.
    pub hidden: bool,
    /// The thread was stopped where the VM keeps no exact record, so the line or the inlining may be a little off.
    pub approximate: bool,
}

impl Frame {
    /// The line of a method without a line table.
    pub const NO_LINE: i32 = -1;
    /// The line of a native method.
    pub const NATIVE_LINE: i32 = -2;
}

/// Decodes the modified UTF-8 in which class files and VMs keep names.
pub fn modified_utf8(bytes: &[u8]) -> Rc<str> {
    simd_cesu8::mutf8::decode_lossy(bytes).into()
}

/// Turns an internal class name (`java/lang/Thread`) into Java's.
pub fn java_name(internal: &str) -> Rc<str> {
    internal.replace('/', ".").into()
}
