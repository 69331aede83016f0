//! `jheap`: what fills the heap, and what keeps it.

use std::io::Write;
use std::rc::Rc;

use jweft_analysis::regex_of;
use jweft_model::text::{Bytes, Count, Label, Plural};
use jweft_model::{Stacks, Thread, frames};
use jweft_session::{ClassUse, FrozenStacks, Kept, Retainers, Session};
use jweft_snapshot::WaitGraph;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::heap_paths::{PathRecord, object_text, path_text};
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;
use crate::records::frames_json;
use crate::values::{BriefRecord, class_text};

/// The classes that the text shows unless told otherwise.
const USUAL_CLASSES: usize = 20;
/// The same for stacks and retainers.
const USUAL: usize = 10;
/// The classes and the retainers in the verdict on a full heap.
const IN_A_VERDICT: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// List the instances of the classes whose names match
    #[arg(long, value_name = "RE")]
    class: Option<String>,
    /// Leave out the garbage
    #[arg(long)]
    live: bool,
    /// Show what keeps the most memory alive
    #[arg(long, conflicts_with_all = ["class", "live"])]
    retainers: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Record<'a> {
    Class {
        class: &'a str,
        instances: u64,
        bytes: u64,
    },
    Stacks {
        threads: usize,
        bytes: u64,
        sample_id: Option<i64>,
        frames: Box<RawValue>,
    },
    Heap {
        objects: u64,
        bytes: u64,
        live: bool,
        complete: bool,
    },
    Object {
        #[serde(flatten)]
        brief: BriefRecord<'a>,
        size: u64,
    },
    Retainer {
        name: String,
        bytes: u64,
        objects: u64,
        share: f64,
        threads: Option<usize>,
        sample_id: Option<i64>,
        path: Option<PathRecord<'a>>,
    },
}

/// Whether a class's name matches what the user gave.
pub fn class_pattern(text: &str) -> Result<impl Fn(&str) -> bool + use<>> {
    // A name may have been copied from the table, with its `$` and its `[]`.
    let pattern = (!text.ends_with("[]"))
        .then(|| regex_of("--class", text))
        .transpose()?;
    let text = text.to_owned();
    Ok(move |name: &str| {
        let spelled = class_text(name);
        spelled.ends_with(&text)
            || pattern
                .as_ref()
                .is_some_and(|it| it.is_match(name) || it.is_match(&spelled))
    })
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let pattern = args.class.as_deref().map(class_pattern).transpose()?;
    let (json, limit) = (cx.out.json, &args.limit);
    let most = |usual| {
        if json {
            limit.of_list(true).unwrap_or(usize::MAX)
        } else {
            limit.or(usual)
        }
    };
    if let Some(pattern) = pattern {
        return instances(&pattern, args, cx);
    }
    if args.retainers {
        let (retainers, stacks) = cx.read("heap", Extent::HEAP, |it| {
            Ok((it.retainers()?, it.vm().stacks().clone()))
        })?;
        let proviso = cx.proviso();
        if !json {
            let title = format!("{} are alive{proviso}.", Bytes(retainers.bytes));
            writeln!(cx.out, "{}", cx.out.palette.paint(Style::Heading, title))?;
        }
        return print_retainers(&retainers, most(USUAL), &stacks, &mut cx.out);
    }
    let (histogram, stacks) = cx.read("heap", Extent::HEAP, |it| {
        Ok((it.histogram(args.live)?, it.vm().stacks().clone()))
    })?;
    let (complete, proviso, out) = (!cx.warnings.has_gaps(), cx.proviso(), &mut cx.out);
    let (objects, bytes) =
        (histogram.classes.iter()).fold((0, 0), |sum, it| (sum.0 + it.instances, sum.1 + it.bytes));
    if !json {
        let kind = if args.live { "live object" } else { "object" };
        let title = format!(
            "{}, {}{proviso}",
            Plural(objects as usize, kind),
            Bytes(bytes)
        );
        writeln!(out, "{}", out.palette.paint(Style::Heading, title))?;
    }
    print_classes(&histogram.classes, most(USUAL_CLASSES), out)?;
    if !json {
        end_part(histogram.classes.len(), most(USUAL_CLASSES), out)?;
    }
    print_stacks(&histogram.stacks, most(USUAL), &stacks, out)?;
    match json {
        true => out.record(&Record::Heap {
            objects,
            bytes,
            live: args.live,
            complete,
        }),
        false => Ok(()),
    }
}

fn instances(wanted: &(dyn Fn(&str) -> bool + Sync), args: &Args, cx: &mut Context) -> Result<()> {
    let limit = args.limit.of_list(cx.out.json).unwrap_or(usize::MAX);
    let (shown, count) = cx.read("heap", Extent::HEAP, |session| {
        let all = session.instances_shown_as(wanted, args.live)?;
        Ok((session.briefs(&all[..limit.min(all.len())])?, all.len()))
    })?;
    let (proviso, out) = (cx.proviso(), &mut cx.out);
    if out.json {
        return (shown.iter()).try_for_each(|(brief, size)| {
            out.record(&Record::Object {
                brief: BriefRecord::new(brief),
                size: *size,
            })
        });
    }
    let title = format!(
        "{}{proviso}",
        Plural(
            count,
            if args.live {
                "live instance"
            } else {
                "instance"
            }
        )
    );
    writeln!(out, "{}", out.palette.paint(Style::Heading, title))?;
    for (brief, size) in &shown {
        writeln!(out, "{:>11}  {}", Bytes(*size), BriefRecord::new(brief))?;
    }
    end_part(count, limit, out)
}

fn print_classes(classes: &[ClassUse], limit: usize, out: &mut Output) -> Result<()> {
    let total: u64 = classes.iter().map(|it| it.bytes).sum();
    for &ClassUse {
        ref class,
        ref lambda,
        instances,
        bytes,
    } in classes.iter().take(limit)
    {
        if out.json {
            out.record(&Record::Class {
                class,
                instances,
                bytes,
            })?;
        } else {
            let (percent, count) = (
                100.0 * bytes as f64 / total as f64,
                Count(instances).to_string(),
            );
            writeln!(
                out,
                "{:>11} {percent:>3.0}% {count:>13}  {}",
                Bytes(bytes),
                class_text(lambda.as_deref().unwrap_or(class))
            )?;
        }
    }
    Ok(())
}

fn crowd_text(count: usize, oldest: &Thread, stacks: &Stacks) -> String {
    let place = oldest
        .stack
        .and_then(|it| frames::top_of_application(stacks, it));
    let place = place.map(|it| format!(" at {}", frames::Text(stacks, it)));
    format!(
        "{} like {}{}",
        Plural(count, "thread"),
        Label::of(oldest),
        place.unwrap_or_default()
    )
}

/// What a retainer is called.
pub fn retainer_name(retainer: &Kept, stacks: &Stacks) -> String {
    match retainer {
        Kept::Object(path) => path_text(path, stacks),
        Kept::Threads(count, oldest) => crowd_text(*count, oldest, stacks),
        Kept::Shared(count, path) => format!(
            "{} of {} with several owners, such as {}",
            Plural(*count, "instance"),
            object_text(path, path.end()),
            path_text(path, stacks)
        ),
        Kept::Finalizers => "the finalizers that have yet to run".into(),
        Kept::Soft => "soft references".into(),
    }
}

fn print_stacks(
    all: &[FrozenStacks],
    limit: usize,
    stacks: &Stacks,
    out: &mut Output,
) -> Result<()> {
    if !out.json && !all.is_empty() {
        writeln!(
            out,
            "\n{}",
            out.palette
                .paint(Style::Heading, "The stack chunks hold the frames of:")
        )?;
    }
    for &FrozenStacks {
        threads,
        bytes,
        ref example,
    } in all.iter().take(limit)
    {
        if out.json {
            let frames = frames_json(stacks, example.stack, false)?;
            out.record(&Record::Stacks {
                threads,
                bytes,
                sample_id: example.id,
                frames,
            })?;
        } else {
            writeln!(
                out,
                "{:>11}  {}",
                Bytes(bytes),
                crowd_text(threads, example, stacks)
            )?;
        }
    }
    if out.json {
        Ok(())
    } else {
        end_part(all.len(), limit, out)
    }
}

fn print_retainers(
    retainers: &Retainers,
    limit: usize,
    stacks: &Stacks,
    out: &mut Output,
) -> Result<()> {
    for retainer in retainers.all.iter().take(limit) {
        let share = retainer.bytes as f64 / retainers.bytes as f64;
        let name = retainer_name(&retainer.by, stacks);
        let (path, crowd) = match &retainer.by {
            Kept::Object(path) | Kept::Shared(_, path) => (Some(path), None),
            Kept::Finalizers | Kept::Soft => (None, None),
            Kept::Threads(count, oldest) => (None, Some((*count, oldest.id))),
        };
        if out.json {
            out.record(&Record::Retainer {
                name,
                bytes: retainer.bytes,
                objects: retainer.objects,
                share,
                threads: crowd.map(|it| it.0),
                sample_id: crowd.and_then(|it| it.1),
                path: path.map(|it| PathRecord::new(it, stacks)),
            })?;
            continue;
        }
        let verb = match retainer.by {
            Kept::Object(_) => " keeps",
            Kept::Shared(..) => ", keep",
            _ => " keep",
        };
        write!(
            out,
            "  {name}{verb} {}, {:.0}% of the live heap",
            Bytes(retainer.bytes),
            100.0 * share
        )?;
        match path {
            Some(path) => writeln!(out, ": {} {}", path.end().0, object_text(path, path.end()))?,
            None => writeln!(out)?,
        }
    }
    match () {
        () if out.json => Ok(()),
        () if retainers.all.is_empty() => {
            Ok(writeln!(out, "  No one thing keeps a hundredth of it.")?)
        }
        () => end_part(retainers.all.len(), limit, out),
    }
}

/// What a verdict says of a full heap.
pub struct Account {
    classes: Vec<ClassUse>,
    retainers: Retainers,
    stacks: Rc<Stacks>,
    is_partial: bool,
}

/// Reads that, if it can be read whole. The verdict stands without it.
pub fn account(cx: &mut Context) -> Result<Option<Account>> {
    if !cx.may_read_heap() {
        return Ok(None);
    }
    let earlier = cx.warnings.take();
    let read = cx.read("heap", Extent::HEAP, |session| Ok(Account::read(session)?));
    cx.warnings = earlier;
    match &read {
        Err(Failure::Cancelled) => return Err(Failure::Cancelled),
        Err(failure) => cx
            .warnings
            .note(format!("what fills the heap is not known: {failure}")),
        Ok(account) if account.is_partial => cx
            .warnings
            .note("part of the heap is not counted; `jheap --retainers` says why"),
        Ok(_) => {}
    }
    Ok(read.ok())
}

impl Account {
    /// Its gaps make it partial, and are not among the session's warnings.
    pub fn read(session: &Session) -> jweft_model::Result<Self> {
        let (read, warnings) = session.warnings().capture(|| {
            jweft_model::Result::Ok((session.retainers()?, session.class_uses(false)?))
        });
        let (mut retainers, classes) = read?;
        retainers.all.truncate(IN_A_VERDICT);
        Ok(Self {
            classes,
            retainers,
            stacks: session.vm().stacks().clone(),
            is_partial: warnings.has_gaps(),
        })
    }

    /// A heap that seemed full may be mostly garbage. Only a whole count shows that.
    pub fn correct(&self, graph: &mut WaitGraph) {
        if !self.is_partial {
            graph.full_heap = graph
                .full_heap
                .and_then(|it| it.given(self.retainers.bytes));
        }
    }

    pub fn print(&self, out: &mut Output) -> Result<()> {
        let title = |text: &str, out: &mut Output| match out.json {
            true => Ok(()),
            false => writeln!(out, "\n{}", out.palette.paint(Style::Heading, text)),
        };
        title("The heap is filled by:", out)?;
        print_classes(&self.classes, IN_A_VERDICT, out)?;
        title(
            &format!("Of the {} that are alive:", Bytes(self.retainers.bytes)),
            out,
        )?;
        print_retainers(&self.retainers, IN_A_VERDICT, &self.stacks, out)
    }
}
