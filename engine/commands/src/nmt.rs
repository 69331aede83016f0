//! `nmt-stacks`: the memory that stacks take.

use crate::context::Context;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {}

pub fn run(_args: &Args, _cx: &mut Context) -> Result<()> {
    Err(Failure::NoAnswer("not built yet".into()))
}
