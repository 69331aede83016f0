//! Names a core's libraries from the dynamic loader's list.
//!
//! The kernel leaves out its own list of mapped files when that would pass `kernel.core_file_note_size_limit`,
//! which by default it does from 65,536 mappings. gdb writes that list last, so any cut loses it.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;

use goblin::elf::dynamic::{DT_DEBUG, DT_SONAME, DT_STRTAB};
use goblin::elf::program_header::PT_DYNAMIC;
use rustc_hash::FxHashSet;

use super::Contents;
use crate::elf::{Headers, dynamic_value, u64_at};
use crate::{Address, CoreWriter, Gap, GapCause, Mapping, PAGE};

/// Offsets in `r_debug` and `link_map`.
pub(crate) const R_MAP: u64 = 8;
pub(crate) const L_NAME: u64 = 8;
pub(crate) const L_NEXT: u64 = 24;
/// Far above any real process, image and path.
pub(crate) const MAX_LIBRARIES: usize = 4096;
const MAX_LOADS: usize = 16;
pub(crate) const MAX_PATH: usize = 4096;

impl Contents {
    /// `program_headers` and `program_name` are the executable's, from the auxiliary vector.
    pub(super) fn name_libraries(
        &mut self,
        file: &[u8],
        program_headers: Address,
        program_name: Address,
    ) -> Option<()> {
        let program = program_headers.align_down(PAGE);
        let (headers, bias) = self.name_image(file, program, program_name)?;
        let debug = self.dynamic_value(file, &headers, bias, DT_DEBUG)?;
        let mut entry = self.pointer(file, Address(debug) + R_MAP)?;
        let mut seen = FxHashSet::default();
        while seen.len() < MAX_LIBRARIES && seen.insert(entry) {
            // Libraries are linked at address zero, so each one's header lies at its bias.
            let (base, name) = (
                self.pointer(file, entry)?,
                self.pointer(file, entry + L_NAME)?,
            );
            self.name_image(file, base, name);
            entry = self.pointer(file, entry + L_NEXT)?;
        }
        Some(())
    }

    /// For a core that has lost its auxiliary vector too: finds the images by their ELF headers.
    ///
    /// The loader's list lies near the end and may be lost. A library then has the name that it gives itself.
    pub(super) fn name_libraries_by_search(&mut self, file: &[u8]) -> Option<()> {
        let starts: Vec<_> = (self.segments.iter())
            .filter(|it| file[it.bytes.clone()].starts_with(crate::elf::IDENT))
            .map(|it| it.start)
            .take(MAX_LIBRARIES)
            .collect();
        let mut program = None;
        for start in starts {
            let Some((headers, bias)) = self.image_at(file, start) else {
                continue;
            };
            let value = |tag| self.dynamic_value(file, &headers, bias, tag);
            // The loader fills this entry in, so a copy of the first page at another address doesn't pass.
            if value(DT_DEBUG).is_some_and(|debug| debug != 0) {
                program = program.or(Some(start));
            } else if let Some((strings, name)) = value(DT_STRTAB).zip(value(DT_SONAME)) {
                // glibc relocates the entry in place; musl leaves it as in the file.
                let strings = if strings < start.0 {
                    Address(strings) + bias
                } else {
                    Address(strings)
                };
                let name = self.text(file, strings + name);
                if !name.is_empty() && !name.starts_with(b"linux-vdso") {
                    self.name_mappings(&headers, bias, name);
                }
            }
        }
        self.name_libraries(file, program?, Address::NULL)
    }

    fn dynamic_value(&self, file: &[u8], headers: &Headers, bias: u64, tag: u64) -> Option<u64> {
        let dynamic = headers.of_type(PT_DYNAMIC).next()?;
        let bytes = self.bytes_from(file, Address(dynamic.p_vaddr) + bias)?;
        dynamic_value(
            &bytes[..bytes.len().min(dynamic.p_memsz.min(PAGE) as usize)],
            tag,
        )
    }

    /// The headers and the bias of the image whose header is at `start`.
    fn image_at(&self, file: &[u8], start: Address) -> Option<(Headers, u64)> {
        let headers = Headers::parse(self.bytes_from(file, start)?.get(..PAGE as usize)?)?;
        let bias = start - Address(headers.loads().next()?.p_vaddr).align_down(PAGE);
        Some((headers, bias))
    }

    /// The C string at `address`; empty unless the core has all of it.
    fn text<'a>(&self, file: &'a [u8], address: Address) -> &'a [u8] {
        let bytes = self.bytes_from(file, address).unwrap_or_default();
        CStr::from_bytes_until_nul(&bytes[..bytes.len().min(MAX_PATH)]).map_or(&[], CStr::to_bytes)
    }

    /// Names the mappings of the image whose header is at `start`. Returns its headers and its bias.
    fn name_image(&mut self, file: &[u8], start: Address, name: Address) -> Option<(Headers, u64)> {
        let (headers, bias) = self.image_at(file, start)?;
        let name = self.text(file, name);
        if name.contains(&b'/') {
            self.name_mappings(&headers, bias, name);
        }
        Some((headers, bias))
    }

    fn name_mappings(&mut self, headers: &Headers, bias: u64, name: &[u8]) {
        // A program may have been started by a relative path, of which only the file's name is of use.
        let path = std::path::Path::new("/").join(std::ffi::OsStr::from_bytes(name));
        for load in headers.loads().take(MAX_LOADS) {
            let low = (Address(load.p_vaddr) + bias).align_down(PAGE);
            let high = Address(load.p_vaddr) + bias + load.p_filesz;
            let first = self.mappings.partition_point(|it| it.start < low);
            // gdb writes no segment for code and constants that the coredump_filter leaves out.
            let end = high.align_up(PAGE);
            let is_free = self.mappings.get(first).is_none_or(|it| end <= it.start)
                && self.mappings[..first].last().is_none_or(|it| it.end <= low);
            if self.writer == CoreWriter::Gdb && !load.is_write() && low < end && is_free {
                let gap = Some(Gap {
                    start: low,
                    cause: GapCause::Filtered,
                });
                let mapping = Mapping {
                    start: low,
                    end,
                    readable: true,
                    gap,
                    ..Mapping::default()
                };
                self.mappings.insert(first, mapping);
            }
            for mapping in self.mappings[first..]
                .iter_mut()
                .take_while(|it| it.start < high)
                .take(MAX_LOADS)
            {
                mapping.offset =
                    (Address(load.p_offset).align_down(PAGE) + (mapping.start - low)).0;
                mapping.path = Some(path.clone());
            }
        }
    }

    fn bytes_from<'a>(&self, file: &'a [u8], address: Address) -> Option<&'a [u8]> {
        let segment = self.segment_at(address)?;
        Some(&file[segment.bytes.clone()][(address - segment.start) as usize..])
    }

    fn pointer(&self, file: &[u8], address: Address) -> Option<Address> {
        u64_at(self.bytes_from(file, address)?, 0).map(Address)
    }
}
