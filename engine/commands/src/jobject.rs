//! `jobject`: an object's class and contents, and those of the objects that it refers to.

use jweft_session::View;

use crate::context::Context;
use crate::failure::Result;
use crate::objects::{self, ViewArgs};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The object, or a JNI reference to it; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let (address, json) = (cx.address(&args.address)?, cx.out.json);
    let view = args.view.view(json);
    // Its records are of fields, whatever the class.
    let view = View {
        raw: view.raw || json,
        ..view
    };
    let tree = cx.read("objects", |session| {
        Ok(session.object_tree(session.object_for(address, None)?, view)?)
    })?;
    match json {
        true => objects::print_records(&tree, &mut cx.out),
        false => objects::print(&tree, true, &mut cx.out),
    }
}
