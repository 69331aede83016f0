//! The frames of generated code on one OS thread, kept between the steps of a native unwinder.

use std::rc::Rc;

use jweft_model::Result;
use jweft_target::Address;

use crate::cursor::Cursor;

/// One OS frame of generated code, as a native unwinder needs it.
pub struct OsFrame {
    pub pc: Address,
    pub sp: Address,
    pub name: Rc<str>,
    pub caller: Cursor,
}

/// The frames of one OS thread, innermost first, and why they end.
pub struct OsFrames {
    pub os_tid: u32,
    pub frames: Vec<OsFrame>,
    pub end: Result<()>,
}
