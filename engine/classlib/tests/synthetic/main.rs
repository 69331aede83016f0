//! The class library's objects in a synthetic heap: each JDK's form of them side by side, and the damage and
//! half-done changes that a real JVM can't be made to show.

mod containers;
mod heap;
mod jdk;
mod key_sets;
mod object_refs;
mod strings;
mod synchronizers;
mod threads;
