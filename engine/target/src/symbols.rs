//! ELF symbol tables, from a file's sections or from the loaded image's dynamic segment.

use std::ops::Range;
use std::sync::OnceLock;

use goblin::elf::dynamic::{DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB};
use goblin::elf::section_header::{SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::sym64::{SIZEOF_SYM, Sym};
use goblin::elf::sym::{
    STB_GLOBAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, st_bind, st_type,
};
use scroll::{LE, Pread};

use crate::{Address, Fault, Memory, elf};

/// Far above any real library's dynamic symbols.
const MAX_DYNAMIC_SYMBOLS: u64 = 1 << 20;
const MAX_DYNAMIC_STRINGS: u64 = 64 << 20;

#[derive(Clone, Copy)]
struct Symbol {
    value: u64,
    size: u64,
    name: usize,
    /// Which of several names for one address to show; the highest wins.
    rank: u8,
}

/// The defined functions and data of one ELF file, at the file's own addresses.
#[derive(Default)]
pub struct Symbols {
    /// Exported symbols first, since those are what is looked up by name.
    entries: Vec<Symbol>,
    strings: Vec<u8>,
    by_address: OnceLock<Vec<Symbol>>,
}

impl Symbols {
    /// Reads `.dynsym` and `.symtab`; `None` if the file has neither.
    pub(crate) fn of_file(bytes: &[u8]) -> Option<Self> {
        let sections = elf::sections(bytes)?;
        let contents = |section| elf::contents(bytes, section);
        let mut symbols = Self::default();
        for kind in [SHT_DYNSYM, SHT_SYMTAB] {
            if let Some(table) = sections.iter().find(|section| section.sh_type == kind) {
                symbols.add(
                    contents(table)?,
                    contents(sections.get(table.sh_link as usize)?)?,
                );
            }
        }
        (!symbols.entries.is_empty()).then_some(symbols)
    }

    /// From names, addresses and sizes.
    pub(crate) fn of_list(list: &[(String, u64, u64)]) -> Self {
        let mut symbols = Self::default();
        for &(ref text, value, size) in list {
            let (name, rank) = (symbols.strings.len(), 0);
            symbols.entries.push(Symbol {
                value,
                size,
                name,
                rank,
            });
            symbols.strings.extend(text.bytes().chain([0]));
        }
        symbols
    }

    pub(crate) fn of_memory(
        memory: &Memory,
        dynamic: Range<Address>,
        bias: u64,
        image: &Range<Address>,
    ) -> Result<Self, Fault> {
        let entries = memory.bytes(
            dynamic.start,
            (dynamic.end - dynamic.start).min(1 << 16) as usize,
        )?;
        let value = |tag| elf::dynamic_value(&entries, tag);
        // glibc relocates these entries in place; musl and the vDSO leave them as in the file.
        let pointer = |tag| {
            value(tag)
                .map(Address)
                .map(|at| if image.contains(&at) { at } else { at + bias })
        };
        let count = match (pointer(DT_HASH), pointer(DT_GNU_HASH)) {
            (Some(hash), _) => memory.u32(hash + 4)?.into(),
            (None, Some(hash)) => count_in_gnu_hash(memory, hash)?,
            (None, None) => 0,
        };
        let mut symbols = Self::default();
        if let (Some(table), Some(strings), Some(size)) =
            (pointer(DT_SYMTAB), pointer(DT_STRTAB), value(DT_STRSZ))
        {
            let table =
                memory.bytes(table, count.min(MAX_DYNAMIC_SYMBOLS) as usize * SIZEOF_SYM)?;
            symbols.add(
                &table,
                &memory.bytes(strings, size.min(MAX_DYNAMIC_STRINGS) as usize)?,
            );
        }
        Ok(symbols)
    }

    fn add(&mut self, table: &[u8], strings: &[u8]) {
        let base = self.strings.len();
        self.strings.extend_from_slice(strings);
        self.strings.push(0);
        self.entries
            .extend(table.chunks_exact(SIZEOF_SYM).filter_map(|entry| {
                let entry: Sym = entry.pread_with(0, LE).ok()?;
                let (name, info) = (entry.st_name as usize, entry.st_info);
                let defined = u32::from(entry.st_shndx) != SHN_UNDEF
                    && [STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_GNU_IFUNC].contains(&st_type(info));
                let rank = match st_bind(info) {
                    STB_GLOBAL => 2,
                    STB_WEAK => 1,
                    _ => 0,
                };
                (defined && name < strings.len()).then_some(Symbol {
                    value: entry.st_value,
                    size: entry.st_size,
                    name: base + name,
                    rank,
                })
            }));
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        let is_named = |symbol: &&Symbol| {
            self.strings[symbol.name..]
                .strip_prefix(name.as_bytes())
                .is_some_and(|rest| rest.first() == Some(&0))
        };
        self.entries
            .iter()
            .find(is_named)
            .map(|symbol| symbol.value)
    }

    /// The symbol whose extent holds `value`, and the distance from its start. Never merely the nearest one, which
    /// in a stripped library is some other function.
    pub fn covering(&self, value: u64) -> Option<(&str, u64)> {
        let sorted = self.by_address.get_or_init(|| {
            let mut sorted: Vec<_> = self
                .entries
                .iter()
                .copied()
                .filter(|symbol| symbol.size > 0)
                .collect();
            sorted.sort_unstable_by_key(|symbol| (symbol.value, symbol.rank, symbol.name));
            sorted
        });
        let symbol = sorted[..sorted.partition_point(|symbol| symbol.value <= value)].last()?;
        let offset = Some(value - symbol.value).filter(|offset| *offset < symbol.size)?;
        let name = str::from_utf8(elf::until_nul(&self.strings[symbol.name..])).ok()?;
        Some((
            name.split_once('@').map_or(name, |(name, _version)| name),
            offset,
        ))
    }
}

/// A GNU hash table doesn't store the number of symbols: the last one ends the chain of the highest bucket.
fn count_in_gnu_hash(memory: &Memory, table: Address) -> Result<u64, Fault> {
    let word = |at| memory.u32(at).map(u64::from);
    let (bucket_count, first_hashed) = (word(table)?.min(MAX_DYNAMIC_SYMBOLS), word(table + 4)?);
    let buckets = table + 16 + word(table + 8)? * 8;
    let mut last = (0..bucket_count).try_fold(0, |last, index| {
        word(buckets + index * 4).map(|first| first.max(last))
    })?;
    if last < first_hashed {
        return Ok(first_hashed);
    }
    while last < MAX_DYNAMIC_SYMBOLS
        && word(buckets + (bucket_count + last - first_hashed) * 4)? & 1 == 0
    {
        last += 1;
    }
    Ok(last + 1)
}
