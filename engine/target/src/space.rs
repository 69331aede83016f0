//! The uncached address space: the target's own bytes, and mapped files where a core has a gap.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::elf::Headers;
use crate::files::{Finder, Image};
use crate::{
    Address, Fault, FaultKind, Gap, GapCause, Mapping, OpenError, Origin, PAGE, Search, Target,
    elf, procfs,
};

/// The magic numbers of HotSpot's static and dynamic class-data archives, which it always maps privately.
const ARCHIVE_MAGICS: [u32; 2] = [0xf00b_aba2, 0xf00b_aba8];

/// The largest page of any supported processor.
const MAX_PAGE: u64 = 64 << 10;

struct MappedFile {
    /// The index of the mapping with the lowest file offset.
    first: usize,
    image: OnceCell<Result<Image, String>>,
    vouched: Cell<bool>,
}

pub(crate) struct Space {
    pub(crate) target: Box<dyn Target>,
    /// Sorted by address.
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) finder: Finder,
    files: FxHashMap<PathBuf, MappedFile>,
    /// Why each gap that was asked for can't be filled, by the gap's start.
    refusals: RefCell<FxHashMap<Address, Arc<str>>>,
    warnings: RefCell<Vec<String>>,
    /// The local files that stand in for libraries whose ELF header the core lacks.
    unchecked: RefCell<Vec<String>>,
}

impl Space {
    pub(crate) fn new(target: Box<dyn Target>, search: &Search) -> Self {
        let local = match target.origin() {
            Origin::Local { pid } => procfs::mappings(pid).ok(),
            Origin::Remote | Origin::Core(_) => None,
        };
        let mut mappings = local.unwrap_or_else(|| target.mappings());
        mappings.retain(|mapping| mapping.start < mapping.end);
        mappings.sort_by_key(|mapping| mapping.start);
        let mut files = FxHashMap::default();
        for (index, mapping) in mappings.iter().enumerate() {
            let Some(path) = mapping.path.clone().filter(|path| path.is_absolute()) else {
                continue;
            };
            let file = files.entry(path).or_insert(MappedFile {
                first: index,
                image: OnceCell::new(),
                vouched: Cell::new(false),
            });
            if mapping.offset < mappings[file.first].offset {
                file.first = index;
            }
        }
        Self {
            finder: Finder::new(search, target.origin(), &mappings),
            warnings: RefCell::new(target.warnings()),
            unchecked: RefCell::default(),
            refusals: RefCell::default(),
            target,
            mappings,
            files,
        }
    }

    pub(crate) fn mapping_at(&self, address: Address) -> Option<&Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.start <= address);
        self.mappings[..after]
            .last()
            .filter(|mapping| mapping.contains(address))
    }

    pub(crate) fn stop(&self, max_idle: Duration) -> Result<(), OpenError> {
        self.target.stop(max_idle)?;
        self.warnings.replace(self.target.warnings());
        Ok(())
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let (mut warnings, unchecked) = (self.warnings.borrow().clone(), self.unchecked.borrow());
        if !unchecked.is_empty() {
            warnings.push(format!(
                "the core lacks the ELF headers of some libraries, so these files are used without a check of their build ids: {}",
                unchecked.join(", ")
            ));
        }
        warnings
    }

    /// The first page of a mapping as the target itself holds it.
    pub(crate) fn first_page(&self, mapping: &Mapping) -> Option<Vec<u8>> {
        let mut page = vec![0; PAGE as usize];
        self.target
            .read(mapping.start, &mut page)
            .ok()
            .map(|()| page)
    }

    /// The checked local copy of a mapped file, or the cause and the cure of its absence.
    pub(crate) fn image(&self, path: &Path) -> Result<&Image, &str> {
        let file = self.files.get(path).ok_or("it is not a file")?;
        let image = file.image.get_or_init(|| {
            let mapping = &self.mappings[file.first];
            let page = if mapping.offset == 0 { self.first_page(mapping) } else { None };
            let image = self.finder.open(mapping, path, page.as_deref())?;
            if let (Some(headers), None) = (&image.headers, &page) {
                let own: Vec<_> = self.mappings.iter().filter(|it| it.path.as_deref() == Some(path)).collect();
                // A debugger may list only the first mapping of a remote target's file.
                let is_core = matches!(self.target.origin(), Origin::Core(_));
                if is_core && mapping.offset == 0 && !has_layout(headers, mapping.start, &own) {
                    return Err(format!(
                        "{} is a different build (its segments differ from the target's mappings). {}",
                        image.path.display(),
                        self.finder.cure(path)
                    ));
                }
                self.unchecked.borrow_mut().push(image.path.display().to_string());
            }
            Ok(image)
        });
        image.as_ref().map_err(String::as_str)
    }

    pub(crate) fn vouch_for(&self, address: Address) {
        if let Some(file) = self
            .mapping_at(address)
            .and_then(|mapping| self.files.get(mapping.path.as_ref()?))
        {
            file.vouched.set(true);
            self.refusals.borrow_mut().clear();
        }
    }

    /// The run of bytes around `address` that needs no copy, and where it starts. `None` leaves it to `Target::read`.
    pub(crate) fn mapped(&self, address: Address) -> Result<Option<(Address, &[u8])>, Fault> {
        if let Some(run) = self.target.mapped(address) {
            return Ok(Some(run));
        }
        let Some(mapping) = self.mapping_at(address) else {
            return Ok(None);
        };
        let Some(gap) = mapping.gap.filter(|gap| gap.start <= address) else {
            return Ok(None);
        };
        if !mapping.readable {
            return Err(Fault::unmapped(address));
        }
        if let Some(detail) = self.refusals.borrow().get(&gap.start) {
            return Err(Fault::not_dumped(address, detail.clone()));
        }
        match self.fill(mapping, gap) {
            Ok(bytes) if address - gap.start < bytes.len() as u64 => Ok(Some((gap.start, bytes))),
            Ok(_) => Err(Fault {
                address,
                kind: FaultKind::NotDumped,
                detail: None,
            }),
            Err(detail) => {
                let detail = Arc::<str>::from(detail);
                self.refusals.borrow_mut().insert(gap.start, detail.clone());
                Err(Fault::not_dumped(address, detail))
            }
        }
    }

    /// The bytes of the mapped file that stand in for a gap, if the process can't have changed them.
    fn fill(&self, mapping: &Mapping, gap: Gap) -> Result<&[u8], String> {
        let file = mapping
            .path
            .as_deref()
            .and_then(|path| Some((path, self.files.get(path)?)));
        let Some((path, file)) = file.filter(|_| !is_shared_memory(mapping)) else {
            return Err(explain(mapping, gap.cause));
        };
        let image = self.image(path).map_err(|why| match gap.cause {
            GapCause::Small => explain(mapping, gap.cause),
            GapCause::CutShort { .. } if mapping.writable => explain(mapping, gap.cause),
            _ => format!("the core leaves out {}, and {why}", path.display()),
        })?;
        let offset = mapping.offset.saturating_add(gap.start - mapping.start);
        let end = offset
            .saturating_add(mapping.end - gap.start)
            .min(image.bytes.len() as u64);
        let never_written = gap.cause == GapCause::Filtered;
        let sound = match &image.headers {
            Some(headers) => {
                let header = self.mappings[file.first].start;
                never_written || (!mapping.writable && is_constant(headers, header, mapping))
            }
            None if gap.cause == GapCause::Small => false,
            None if elf::u32_at(&image.bytes, 0)
                .is_some_and(|magic| ARCHIVE_MAGICS.contains(&magic)) =>
            {
                self.check_archive(path, image)?;
                never_written
            }
            None => never_written && file.vouched.get(),
        };
        let bytes = elf::slice(&image.bytes, offset, end.saturating_sub(offset)).filter(|_| sound);
        bytes.ok_or_else(|| explain(mapping, gap.cause))
    }

    /// An archive has no build id. One that ships in the JDK is as good as the libjvm beside it.
    fn check_archive(&self, path: &Path, image: &Image) -> Result<(), String> {
        let jvm = path.with_file_name("libjvm.so");
        if self.files.contains_key(&jvm) {
            self.image(&jvm)
                .map_err(|why| format!("the core leaves out {}, and {why}", path.display()))?;
        } else {
            let warning = format!(
                "the core leaves out part of a class-data archive; names come from {}, and are wrong if it has been rewritten since",
                image.path.display()
            );
            let mut warnings = self.warnings.borrow_mut();
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(())
    }
}

/// Whether `mapping` is part of a read-only segment of the image whose ELF header is loaded at `header`.
///
/// The address decides. Relocated data has been made read-only by now, and may share its page of the file with
/// constants, so neither the mapping's permissions nor its offset can tell the two apart.
fn is_constant(headers: &Headers, header: Address, mapping: &Mapping) -> bool {
    let Some(first) = headers.loads().next() else {
        return false;
    };
    let start = Address(first.p_vaddr).align_down(PAGE) + (mapping.start - header);
    let end = start + mapping.size();
    let mut overlapping = headers
        .loads()
        .filter(|load| Address(load.p_vaddr) < end && start < Address(load.p_vaddr) + load.p_memsz)
        .peekable();
    overlapping.peek().is_some()
        && overlapping.all(|load| {
            !load.is_write()
                && load.p_offset.wrapping_sub(load.p_vaddr) == mapping.offset.wrapping_sub(start.0)
        })
}

/// Whether a file's segments would be mapped where the target has `mappings` of it, which are in order of address.
fn has_layout(headers: &Headers, header: Address, mappings: &[&Mapping]) -> bool {
    let Some(first) = headers.loads().next() else {
        return false;
    };
    let bias = header - Address(first.p_vaddr).align_down(PAGE);
    // The target's pages may be larger than ours, and a mapping starts and ends on one.
    let page = mappings
        .iter()
        .map(|it| 1 << (it.start.0 | it.end.0 | MAX_PAGE).trailing_zeros())
        .min()
        .unwrap_or(PAGE);
    headers
        .loads()
        .filter(|load| load.p_filesz > 0)
        .all(|load| {
            let start = (Address(load.p_vaddr) + bias).align_down(page);
            let end = (Address(load.p_vaddr) + bias + load.p_filesz).align_up(page);
            let offset = Address(load.p_offset).align_down(page).0;
            let begins = |it: &&Mapping| {
                it.contains(start) && it.offset.wrapping_add(start - it.start) == offset
            };
            // The kernel joins like mappings, such as constants and the relocated data that follows them.
            let ends = |it: &&Mapping| it.end == end || (it.contains(end) && !load.is_executable());
            mappings.iter().any(begins) && mappings.iter().any(ends)
        })
}

fn is_shared_memory(mapping: &Mapping) -> bool {
    let path = mapping
        .path
        .as_deref()
        .and_then(Path::to_str)
        .unwrap_or_default();
    [
        "/memfd:",
        "/dev/zero",
        "/dev/shm/",
        "/SYSV",
        "/anon_hugepage",
    ]
    .iter()
    .any(|prefix| path.starts_with(prefix))
}

/// The cause and the cure of a gap that no file fills.
fn explain(mapping: &Mapping, cause: GapCause) -> String {
    let filter = |what: &str, value: &str| {
        format!(
            "the core leaves out {what}. Run `echo {value} > /proc/PID/coredump_filter` before taking the next one"
        )
    };
    match (cause, &mapping.path) {
        (GapCause::CutShort { size, full_size }, _) => format!("the core is cut short before it, with {size} of {full_size} bytes. Raise the size limit and take another"),
        (GapCause::Small, _) => crate::small_core::LACK.to_owned(),
        (GapCause::Unsaved, _) => "the core holds part of memory only. Save another with `--style full`".to_owned(),
        (GapCause::Filtered, Some(path)) if is_shared_memory(mapping) => {
            filter(&format!("the shared memory {}", path.display()), "0x73")
        }
        (GapCause::Filtered, Some(path)) => filter(&format!("the mapped file {}", path.display()), "0x7f"),
        (GapCause::Filtered, None) => "the core leaves it out: it was never touched, or the coredump_filter excludes it (0x33 keeps it)".to_owned(),
    }
}
