//! The types and variables of the slots at each bytecode, kept for the stop.

use std::cell::RefCell;
use std::rc::Rc;

use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::bytecode::Types;
use crate::debug_info::Variable;

/// What is known of the slots at one bytecode.
pub struct Scope {
    pub types: Option<Types>,
    pub variables: Vec<Variable>,
}

/// A method, and a bytecode in it.
type Place = (Address, Option<u32>);

/// The scopes met so far.
#[derive(Default)]
pub struct Scopes(pub RefCell<FxHashMap<Place, Rc<Scope>>>);
