//! `jobject`: an object's class and contents, and those of the objects that it refers to.

use jweft_session::View;

use crate::context::{Context, Extent};
use crate::failure::Result;
use crate::heap_paths;
use crate::objects::{self, ViewArgs};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The object, or a JNI reference to it; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
    /// Show the shortest chain of references that keeps it alive
    #[arg(long, conflicts_with_all = ["depth", "limit", "raw"])]
    path: bool,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let (address, json) = (cx.address(&args.address)?, cx.out.json);
    if args.path {
        let (found, stacks) = cx.read("objects", Extent::HEAP, |session| {
            let object = session.object_for(address, None)?;
            Ok((session.reachability(object)?, session.vm().stacks().clone()))
        })?;
        return heap_paths::print(&found, &stacks, args.view.all, cx);
    }
    let view = args.view.view(json);
    // Its records are of fields, whatever the class.
    let view = View {
        raw: view.raw || json,
        ..view
    };
    let tree = cx.read("objects", Extent::Little, |session| {
        Ok(session.object_tree(session.object_for(address, None)?, view)?)
    })?;
    match json {
        true => objects::print_records(&tree, &mut cx.out),
        false => objects::print(&tree, true, &mut cx.out),
    }
}
