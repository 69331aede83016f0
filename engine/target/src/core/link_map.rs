//! Names a core's libraries from the dynamic loader's list.
//!
//! The kernel leaves out its own list of mapped files when that would pass `kernel.core_file_note_size_limit`,
//! which by default it does from 65,536 mappings.

use std::os::unix::ffi::OsStrExt;

use goblin::elf::dynamic::DT_DEBUG;
use goblin::elf::program_header::PT_DYNAMIC;
use rustc_hash::FxHashSet;

use super::Contents;
use crate::elf::{Headers, u64_at, until_nul};
use crate::{Address, PAGE};

/// Offsets in `r_debug` and `link_map`.
const R_MAP: u64 = 8;
const L_NAME: u64 = 8;
const L_NEXT: u64 = 24;
/// Far above any real process, image and path.
const MAX_LIBRARIES: usize = 4096;
const MAX_LOADS: usize = 16;
const MAX_PATH: usize = 4096;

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
        let dynamic = headers.of_type(PT_DYNAMIC).next()?;
        let debug = self
            .bytes_from(file, Address(dynamic.p_vaddr) + bias)?
            .chunks(16)
            .take(dynamic.p_memsz as usize / 16)
            .find(|entry| u64_at(entry, 0) == Some(DT_DEBUG))?;
        let mut entry = self.pointer(file, Address(u64_at(debug, 8)?) + R_MAP)?;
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

    /// Names the mappings of the image whose header is at `start`. Returns its headers and its bias.
    fn name_image(&mut self, file: &[u8], start: Address, name: Address) -> Option<(Headers, u64)> {
        let headers = Headers::parse(self.bytes_from(file, start)?.get(..PAGE as usize)?)?;
        let bias = start - Address(headers.loads().next()?.p_vaddr).align_down(PAGE);
        let name = self.bytes_from(file, name).unwrap_or_default();
        let name = until_nul(&name[..name.len().min(MAX_PATH)]);
        if !name.contains(&b'/') {
            return Some((headers, bias));
        }
        // A program may have been started by a relative path, of which only the file's name is of use.
        let path = std::path::Path::new("/").join(std::ffi::OsStr::from_bytes(name));
        for load in headers.loads().take(MAX_LOADS) {
            let low = (Address(load.p_vaddr) + bias).align_down(PAGE);
            let high = Address(load.p_vaddr) + bias + load.p_filesz;
            let first = self.mappings.partition_point(|it| it.start < low);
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
        Some((headers, bias))
    }

    fn bytes_from<'a>(&self, file: &'a [u8], address: Address) -> Option<&'a [u8]> {
        let segment = self.segment_at(address)?;
        Some(&file[segment.bytes.clone()][(address - segment.start) as usize..])
    }

    fn pointer(&self, file: &[u8], address: Address) -> Option<Address> {
        u64_at(self.bytes_from(file, address)?, 0).map(Address)
    }
}
