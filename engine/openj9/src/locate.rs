//! Finds the VM in a process: its `J9RAS` structure, and a blob that matches it.

use std::rc::Rc;

use jweft_model::{Context, Error, Result, Warnings};
use jweft_target::{Address, Arch, Module, Process};

use crate::blob::{self, Blob};
use crate::image::Image;
use crate::layout::Layout;
use crate::linkage::{RAS_BLOB, RAS_EYECATCHER};

const PAGE: usize = 4096;
/// The VM asks for the lowest free page below this address, and else keeps `J9RAS` in its library's data.
const LOW_MEMORY: u64 = 1 << 32;
/// How far into a mapping that page may lie, since the kernel merges it with its neighbours.
const MERGED_PAGES: usize = 256;
const LARGEST_LIBRARY: u64 = 256 << 20;

/// The VM in `process`, if it is an OpenJ9.
pub fn find(process: Rc<Process>) -> Result<Option<Image>> {
    let is_vm = |module: &&Module| {
        let rest = module.name().strip_prefix("libj9vm");
        rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    };
    let Some(library) = process.modules().iter().find(is_vm) else {
        return Ok(None);
    };
    if process.arch() != Arch::X86_64 {
        return Err(Error::unsupported(
            "jweft reads OpenJ9 on x86-64 only; use jdmpview on this processor",
        ));
    }
    let ras = find_ras(&process, library)?;
    let layout = layout(&process, library, ras)?;
    let vm = process
        .memory()
        .pointer(ras + layout.ras.vm)
        .reading("J9RAS", ras)?;
    let library = library.range();
    Ok(Some(Image {
        process,
        library,
        layout,
        ras,
        vm,
        warnings: Warnings::default(),
    }))
}

fn find_ras(process: &Process, library: &Module) -> Result<Address> {
    let memory = process.memory();
    let low = process
        .mappings()
        .iter()
        .filter(|mapping| mapping.writable && mapping.start.0 < LOW_MEMORY);
    let pages = low.flat_map(|mapping| {
        (mapping.start.0..mapping.end.0)
            .step_by(PAGE)
            .take(MERGED_PAGES)
    });
    let data = library
        .segments()
        .find(|(_, writable)| *writable)
        .map(|(range, _)| range.start.0);
    let statics = data.into_iter().flat_map(|start| {
        (start & !7
            ..library
                .range()
                .end
                .0
                .min(start.saturating_add(LARGEST_LIBRARY)))
            .step_by(8)
    });
    let found = pages
        .chain(statics)
        .map(Address)
        .find(|&at| memory.array(at).is_ok_and(|bytes| bytes == *RAS_EYECATCHER));
    memory.check_cancelled()?;
    found.ok_or_else(|| {
        Error::not_found(format!(
            "{} is loaded, but its J9RAS structure is nowhere: the VM has not started or has shut down, or the core \
             lacks its memory. Take a whole core of a running VM",
            library.name()
        ))
    })
}

/// The VM loads its blob at start-up. The JDK's file stands in where that copy is missing or damaged.
fn layout(process: &Process, library: &Module, ras: Address) -> Result<Layout> {
    let in_memory = match loaded_blob(process, ras).and_then(|bytes| matching(process, ras, &bytes))
    {
        Err(error) if !error.is_cancelled() => error,
        settled => return settled,
    };
    let path = library.path().with_file_name("j9ddr.dat");
    let bytes = process
        .read_file(&path)
        .map_err(|error| Error::not_found(error.to_string()));
    bytes.and_then(|bytes| matching(process, ras, &bytes)).map_err(|on_disk| {
        Error::unsupported(format!(
            "no DDR blob describes this OpenJ9's structures. In its memory: {in_memory}. In {}: {on_disk}. \
             Pass --jdk with a copy of the very JDK that ran, with its j9ddr.dat",
            path.display()
        ))
    })
}

fn loaded_blob(process: &Process, ras: Address) -> Result<Vec<u8>> {
    let memory = process.memory();
    let start = memory.pointer(ras + RAS_BLOB)?.non_null();
    let start = start.ok_or_else(|| Error::not_found("the VM loaded none"))?;
    Ok(memory.bytes(
        start,
        blob::length(&memory.array::<{ blob::HEADER }>(start)?)?,
    )?)
}

/// `J9RAS` repeats some of the VM's offsets, and the VM points back at it: another build's blob gets those wrong.
fn matching(process: &Process, ras: Address, bytes: &[u8]) -> Result<Layout> {
    let layout = Layout::resolve(&Blob::parse(bytes)?)?;
    let (memory, fields) = (process.memory(), &layout.ras);
    let word = |offset| memory.u64(ras + offset).ok();
    let back = word(fields.vm).and_then(|vm| memory.u64(Address(vm) + layout.vm.ras).ok());
    let facts = [
        (
            "the size of J9RAS",
            memory.u32(ras + fields.length).ok().map(u64::from),
            fields.size,
        ),
        (
            "J9JavaVM.mainThread",
            word(fields.main_thread_offset),
            layout.vm.main_thread,
        ),
        (
            "J9VMThread.linkNext",
            word(fields.next_thread_offset),
            layout.thread.next,
        ),
        (
            "J9VMThread.osThread",
            word(fields.os_thread_offset),
            layout.thread.os_thread,
        ),
        ("J9Thread.tid", word(fields.id_offset), layout.os_thread.tid),
        ("J9JavaVM.j9ras", back, ras.0),
    ];
    memory.check_cancelled()?;
    match facts
        .iter()
        .find(|(_, found, expected)| *found != Some(*expected))
    {
        Some((what, ..)) => Err(Error::unsupported(format!(
            "it is another build's, since the VM disagrees on {what}"
        ))),
        None => Ok(layout),
    }
}
