//! `jinfo`: how the JVM was started, its properties, and its use of memory.

use std::io::Write;
use std::time::Duration;

use jweft_model::Use;
use jweft_model::text::{Bytes, Count, Safe};
use jweft_session::Info;
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Show the values that look like passwords, tokens and keys
    #[arg(long)]
    secrets: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Record<'a> {
    Jvm {
        pid: Option<u32>,
        name: &'a str,
        version: &'a str,
        collector: Option<&'a str>,
        uptime_seconds: Option<f64>,
        command: Option<&'a str>,
        options: &'a [String],
        heap_used: Option<u64>,
        heap_limit: Option<u64>,
        metaspace_used: Option<u64>,
    },
    Collections {
        name: &'a str,
        count: u64,
        seconds: Option<f64>,
    },
    Flag {
        name: &'a str,
        value: &'a str,
        origin: &'a str,
    },
    Property {
        name: &'a str,
        value: &'a str,
    },
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let (info, recorded) = cx.read("settings", Extent::Little, |it| {
        Ok((it.info(args.secrets)?, it.process().time()))
    })?;
    let now = recorded.unwrap_or_else(|| cx.time());
    let uptime = (info.settings.started).and_then(|it| now.duration_since(it).ok());
    match cx.out.json {
        true => records(&info, uptime, &mut cx.out),
        false => text(&info, uptime, &mut cx.out),
    }
}

fn records(info: &Info, uptime: Option<Duration>, out: &mut Output) -> Result<()> {
    let (description, settings) = (&info.description, &info.settings);
    out.record(&Record::Jvm {
        pid: info.pid,
        name: description.name,
        version: &description.version,
        collector: description.collector,
        uptime_seconds: uptime.map(|it| it.as_secs_f64()),
        command: settings.command.as_deref(),
        options: &settings.options,
        heap_used: settings.heap_used.map(Use::bytes),
        heap_limit: settings.heap_limit,
        metaspace_used: settings.metaspace_used.map(Use::bytes),
    })?;
    for it in &settings.collections {
        out.record(&Record::Collections {
            name: &it.name,
            count: it.count,
            seconds: it.time.map(|it| it.as_secs_f64()),
        })?;
    }
    for (name, value, origin) in &settings.flags {
        out.record(&Record::Flag {
            name,
            value,
            origin,
        })?;
    }
    (info.properties.iter())
        .try_for_each(|(name, value)| out.record(&Record::Property { name, value }))
}

fn text(info: &Info, uptime: Option<Duration>, out: &mut Output) -> Result<()> {
    let (description, settings) = (&info.description, &info.settings);
    let collector = description
        .collector
        .map(|it| format!(", {it}"))
        .unwrap_or_default();
    let in_use = |it| match it {
        Use::Now(bytes) => format!("{} in use", Bytes(bytes)),
        Use::Collected(bytes) => format!("{} in use at the last collection", Bytes(bytes)),
    };
    let limit = settings
        .heap_limit
        .map(|it| format!("at most {}", Bytes(it)));
    let heap =
        Vec::from_iter(settings.heap_used.map(in_use).into_iter().chain(limit)).join(", of ");
    let facts = [
        (
            "JVM",
            Some(format!(
                "{} {}{collector}",
                description.name, description.version
            )),
        ),
        ("Process", info.pid.map(|it| it.to_string())),
        (
            "Uptime",
            uptime.map(|it| {
                humantime::format_duration(Duration::from_secs(it.as_secs())).to_string()
            }),
        ),
        ("Command", settings.command.clone()),
        (
            "Options",
            Some(settings.options.join(" ")).filter(|it| !it.is_empty()),
        ),
        ("Heap", Some(heap).filter(|it| !it.is_empty())),
        ("Metaspace", settings.metaspace_used.map(in_use)),
    ];
    for (name, fact) in facts {
        fact.map_or(Ok(()), |it| writeln!(out, "{name:<10} {}", Safe(&it)))?;
    }
    let collections = settings.collections.iter().map(|it| {
        let time = it.time.map(|it| format!(", {:.3} s", it.as_secs_f64()));
        format!(
            "{}: {}{}",
            it.name,
            Count(it.count),
            time.unwrap_or_default()
        )
    });
    let flags = settings
        .flags
        .iter()
        .map(|(name, value, origin)| format!("{name} = {value} ({origin})"));
    let properties = info
        .properties
        .iter()
        .map(|(name, value)| format!("{name} = {value}"));
    let parts = [
        ("Collections:", Vec::from_iter(collections)),
        ("Flags that are not the default:", flags.collect()),
        ("System properties:", properties.collect()),
    ];
    for (title, lines) in parts.iter().filter(|it| !it.1.is_empty()) {
        writeln!(out, "\n{}", out.palette.paint(Style::Heading, title))?;
        lines
            .iter()
            .try_for_each(|it| writeln!(out, "  {}", Safe(it)))?;
    }
    Ok(())
}
