//! The whole text of every command, from synthetic data and without a JVM.
//!
//! After a deliberate change of text, `UPDATE_EXPECT=1 cargo test -p jweft-commands` rewrites the expected outputs in
//! these files. Read the diff before you commit it.

mod check_and_search;
mod cstack;
mod exports;
mod hangs;
mod jobject;
mod listing;
mod nmt_stacks;
mod synthetic;
mod terminal;
mod tree;
