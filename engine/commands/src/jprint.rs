//! `jprint`: the value at the end of a path of fields and indexes.

use std::io::Write;

use jweft_model::text::Safe;
use jweft_session::{Content, Expression, Mistake, Scope, Session};
use serde::Serialize;

use crate::console::Console;
use crate::context::{Context, Extent};
use crate::failure::{Failure, Result, Status};
use crate::frame_args::FrameArgs;
use crate::objects::{self, ViewArgs};
use crate::values::ContentRecord;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A path such as order.items[2].sku, shop.Cache.ENTRIES["k"] or 0xfef9d358.owner
    #[arg(value_name = "EXPR", required = true)]
    expression: Vec<String>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    frame: FrameArgs,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "value")]
struct Record<'a> {
    expression: &'a str,
    #[serde(flatten)]
    content: ContentRecord<'a>,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let joined = args.expression.join(" ");
    let (text, console) = (joined.trim(), cx.console);
    let expression = Expression::parse(text).map_err(|it| pointed(text, it, Status::Usage))?;
    let view = args.view.view(cx.out.json);
    let (content, tree) = cx.read("objects", Extent::Little, |session| {
        let content = with_scope(&args.frame, console, session, |scope| {
            session.evaluate(&expression, scope)
        });
        let content = content.map_err(|it| pointed(text, it, Status::NoAnswer))?;
        let tree = match &content {
            Content::Object(brief) => Some(session.object_tree(brief.address, view)?),
            Content::Unavailable(why) => return Err(Failure::NoAnswer(why.clone())),
            _ => None,
        };
        Ok((content, tree))
    })?;
    let (out, content) = (&mut cx.out, ContentRecord::new(&content));
    if out.json {
        out.record(&Record {
            expression: text,
            content,
        })?;
        return tree.map_or(Ok(()), |tree| objects::print_records(&tree, out));
    }
    write!(out, "{} = ", Safe(text))?;
    match tree {
        Some(tree) => objects::print(&tree, false, out),
        None => Ok(writeln!(out, "{content}")?),
    }
}

fn with_scope<T>(
    args: &FrameArgs,
    console: &dyn Console,
    session: &Session,
    work: impl FnOnce(&Scope) -> T,
) -> T {
    let selection = console.selection().unwrap_or_default();
    // The debugger's frame hides the Java frame's names only while that follows it.
    let follows = args.id.is_none() && args.frame.is_none() && selection.thread_id.is_none();
    work(&Scope {
        frame: &|| args.select(&selection, session),
        native: &|name| {
            console
                .variable(name)
                .map(|(word, is_local)| (word, is_local && follows))
        },
        os_tid: selection.os_tid.map(|tid| session.process().inner_tid(tid)),
    })
}

fn pointed(expression: &str, mistake: Mistake, status: Status) -> Failure {
    match mistake.cause.into() {
        Failure::NoAnswer(message) => Failure::Expression {
            message,
            expression: expression.to_owned(),
            place: mistake.place,
            status,
        },
        failure => failure,
    }
}

/// Each text that `text` may grow into by a whole name.
pub fn complete_expression(text: &str, console: &dyn Console, session: &Session) -> Vec<String> {
    let (start, names) = with_scope(&FrameArgs::default(), console, session, |scope| {
        session.completions(text, scope)
    });
    session.take_warnings();
    names
        .iter()
        .map(|name| format!("{}{name}", &text[..start]))
        .collect()
}

/// Splits a debugger's line at the spaces that are outside quotes and brackets, which stay in their words.
pub fn split_as_typed(line: &str) -> Vec<&str> {
    let (mut quote, mut depth, mut escaped) = (None, 0_usize, false);
    let words = line.split(|c: char| {
        match (std::mem::take(&mut escaped), quote, c) {
            (true, ..) => return false,
            (_, _, '\\') => escaped = true,
            (_, Some(open), _) => quote = quote.filter(|_| c != open),
            (_, None, '"' | '\'') => quote = Some(c),
            (_, None, '[') => depth += 1,
            (_, None, ']') => depth = depth.saturating_sub(1),
            _ => return depth == 0 && c.is_whitespace(),
        }
        false
    });
    words.filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_keeps_its_quotes_and_its_spaces() {
        assert_eq!(
            super::split_as_typed(r#" --depth 2  m["a \" ]--json"][ -1 ] -o 'my file'"#),
            [
                "--depth",
                "2",
                r#"m["a \" ]--json"][ -1 ]"#,
                "-o",
                "'my file'"
            ]
        );
    }
}
