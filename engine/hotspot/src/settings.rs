//! The VM's command line, its flags and its collections.

use std::time::{Duration, SystemTime};

use jweft_model::{Collections, Context, Error, Heap, Result, Settings, Use, limits};
use jweft_target::{Address, Memory};

use crate::heap::JavaHeap;
use crate::perf_counters::{self, PerfCounters};
use crate::tables::{Tables, long_text, text};

const MOST_OPTIONS: u32 = 1 << 16;
/// Who set a flag, by the lowest four bits of its `_flags`. Zero is its default.
const ORIGINS: [&str; 9] = [
    "default",
    "command line",
    "environment",
    "file",
    "management",
    "ergonomic",
    "attach",
    "internal",
    "image",
];
/// The C++ types of flags, in the order in which they are numbered from JDK 16 on. Before, each flag has the name.
const TYPES: [&str; 10] = [
    "bool",
    "int",
    "uint",
    "intx",
    "uintx",
    "uint64_t",
    "size_t",
    "double",
    "ccstr",
    "ccstrlist",
];

fn options(memory: &Memory, tables: &Tables) -> Result<Vec<String>> {
    let array = memory.pointer(tables.global("Arguments::_jvm_args_array")?)?;
    let count = memory.u32(tables.global("Arguments::_num_jvm_args")?)?;
    let read =
        |index| long_text(memory, array + 8 * u64::from(index), limits::STRING_LENGTH).transpose();
    (0..count.min(MOST_OPTIONS)).filter_map(read).collect()
}

fn flag_value(memory: &Memory, kind: &str, at: Address) -> Result<String> {
    Ok(match kind {
        "bool" => (memory.u8(at)? != 0).to_string(),
        "int" => memory.i32(at)?.to_string(),
        "uint" => memory.u32(at)?.to_string(),
        "intx" => memory.i64(at)?.to_string(),
        "uintx" | "uint64_t" | "size_t" => memory.u64(at)?.to_string(),
        "double" => f64::from_bits(memory.u64(at)?).to_string(),
        "ccstr" | "ccstrlist" => long_text(memory, at, limits::STRING_LENGTH)?.unwrap_or_default(),
        _ => {
            return Err(Error::corrupt(
                "the flag",
                at,
                "jweft doesn't know its type",
            ));
        }
    })
}

fn flags(memory: &Memory, tables: &Tables) -> Result<Vec<(String, String, &'static str)>> {
    let (class, rows) = tables.flag_rows(memory)?;
    let field = |name| tables.field(&format!("{class}::{name}"));
    let (name, bits, kind, value) = (
        field("_name")?,
        field("_flags")?,
        field("_type")?,
        field("_addr")?,
    );
    let is_numbered = tables.type_of(&format!("{class}::_type")) == Some("int");
    let mut flags = Vec::new();
    for row in rows {
        let origin = memory.u32(bits.at(row))? as usize & 0xf;
        let Some(name) = text(memory, name.at(row))?.filter(|_| origin != 0) else {
            continue;
        };
        let kind = match is_numbered {
            true => TYPES
                .get(memory.u32(kind.at(row))? as usize)
                .map(|it| it.to_string()),
            false => text(memory, kind.at(row))?,
        };
        let value = flag_value(
            memory,
            &kind.unwrap_or_default(),
            value.pointer(memory, row)?,
        );
        flags.push((
            name,
            value.reading("the flag", row)?,
            *ORIGINS.get(origin).unwrap_or(&"unknown"),
        ));
    }
    flags.sort();
    Ok(flags)
}

fn collections(counters: &PerfCounters) -> Vec<Collections> {
    let ticks_a_second = counters.numbers.get("sun.os.hrt.frequency");
    let read = |index| {
        let name = |part| format!("sun.gc.collector.{index}.{part}");
        let ticks = counters.numbers.get(&name("time")).zip(ticks_a_second);
        Some(Collections {
            name: match &**counters.texts.get(&name("name"))? {
                // It counts every step of every cycle there, and nothing in the other.
                "Shenandoah full" => "Shenandoah pauses and concurrent phases".into(),
                "Shenandoah partial" => return None,
                name => name.into(),
            },
            count: *counters.numbers.get(&name("invocations"))?,
            time: ticks.and_then(|(&ticks, &rate)| {
                Duration::try_from_secs_f64(ticks as f64 / rate as f64).ok()
            }),
        })
    };
    (0..4).filter_map(read).collect()
}

pub fn read(heap: &JavaHeap, tables: &Tables) -> Result<Settings> {
    let (memory, warnings) = (heap.memory(), heap.warnings());
    let counters = match perf_counters::read(memory, tables) {
        Err(error) if error.is_cancelled() => return Err(error),
        Ok(counters) if !counters.numbers.is_empty() => counters,
        read => {
            let why = read
                .err()
                .map_or("the JVM keeps no counters".into(), |it| it.to_string());
            warnings.note(format!(
                "the uptime, the metaspace and the collections' times are not known: {why}"
            ));
            PerfCounters::default()
        }
    };
    let mut collections = collections(&counters);
    if collections.is_empty() {
        collections.push(Collections {
            name: heap.collector().into(),
            count: heap.collection_count()?.into(),
            time: None,
        });
    }
    let number = |name| counters.numbers.get(name).copied().filter(|&it| it > 0);
    let command = (tables.global("Arguments::_java_command"))
        .and_then(|it| long_text(memory, it, limits::STRING_LENGTH));
    Ok(Settings {
        started: number("sun.rt.createVmBeginTime")
            .and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(it))),
        options: (warnings.survive("the JVM's options are missing", options(memory, tables))?)
            .unwrap_or_default(),
        command: warnings
            .survive("the command is missing", command)?
            .flatten(),
        flags: (warnings.survive("the flags are missing", flags(memory, tables))?)
            .unwrap_or_default(),
        heap_used: warnings
            .survive("the heap's use is missing", heap.used_bytes().map(Use::Now))?,
        heap_limit: Some(memory.u64(tables.flag("MaxHeapSize")?)?),
        metaspace_used: number("sun.gc.metaspace.used").map(Use::Collected),
        collections,
    })
}
