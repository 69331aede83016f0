//! `vthreads`: its words, and which form they ask for.

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::filter::{self, Filter};
use crate::hang;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    form: Option<Form>,
    #[command(flatten)]
    filter: filter::Args,
}

#[derive(clap::Subcommand)]
enum Form {
    /// Give the verdict on a hang
    Why(hang::WhyArgs),
    /// List the locks with their owners and waiters, the most contended first
    Locks(hang::LocksArgs),
    /// Show which executor or scope started which threads
    Tree(hang::TreeArgs),
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let filter = Filter::new(&args.filter)?;
    match &args.form {
        Some(Form::Why(args)) => hang::why(args, &filter, cx),
        Some(Form::Locks(args)) => hang::locks(args, &filter, cx),
        Some(Form::Tree(args)) => hang::tree(args, &filter, cx),
        None => Err(Failure::NoAnswer("not built yet".into())),
    }
}
