//! Finds the VM in a process: its `J9RAS` structure, and a blob that matches it.

use std::rc::Rc;

use jweft_model::{Context, Error, Result, Warnings};
use jweft_target::{Address, Arch, Module, Process};

use crate::Layouts;
use crate::blob::{self, Blob};
use crate::conventions;
use crate::image::{Image, Options};
use crate::layout::Layout;
use crate::linkage::{RAS_BLOB, RAS_EYECATCHER};

/// The VM keeps `J9RAS` below this address if it can, and else in its library's data.
const LOW_MEMORY: u64 = 1 << 32;
/// It is among the first things allocated there, so this much of every mapping is searched before the rest of any.
const WINDOW: u64 = 60 << 10;
const LARGEST_DATA: u64 = 16 << 20;

/// The VM in `process`, if it is an OpenJ9.
pub fn find(process: Rc<Process>, layouts: &Layouts) -> Result<Option<Image>> {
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
    // A layout that is read has been checked against the VM, so it needs no further proof.
    let layout = (layouts.0).open(&process, library, || layout(&process, library, ras), Ok)?;
    let vm = process
        .memory()
        .pointer(ras + layout.ras.vm)
        .reading("J9RAS", ras)?;
    let library = library.range();
    Ok(Some(Image {
        options: Options::read(process.memory(), &layout, vm)?,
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
        .filter(|mapping| mapping.writable && mapping.end.0 <= LOW_MEMORY);
    let data = library.segments().filter(|(_, writable)| *writable);
    let data =
        data.map(|(range, _)| range.start..library.range().end.min(range.start + LARGEST_DATA));
    let mut windows = Vec::new();
    for range in low.map(|mapping| mapping.start..mapping.end).chain(data) {
        let starts = (range.start.0..range.end.0)
            .step_by(WINDOW as usize)
            .map(Address);
        let length =
            |start: Address| (range.end - start).min(WINDOW + RAS_EYECATCHER.len() as u64) as usize;
        windows.extend(starts.map(|start| (start - range.start, start, length(start))));
    }
    windows.sort_unstable();
    let search = || {
        windows.into_iter().find_map(|(_, start, length)| {
            let offset = memchr::memmem::find(&memory.bytes(start, length).ok()?, RAS_EYECATCHER)?;
            Some(start.0 + offset as u64)
        })
    };
    let found = memory
        .searched(|| "J9RAS".into(), search)
        .flatten()
        .map(Address);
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
    let blob = Blob::parse(bytes)?;
    conventions::check(&blob)?;
    let layout = Layout::resolve(&blob)?;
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
