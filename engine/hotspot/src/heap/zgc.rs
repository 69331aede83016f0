//! ZGC's coloured references and forwarding tables, for the generational collector and the earlier one.
//!
//! A reference's colour says which relocations it has been through. One that has missed the latest is looked up in
//! a table, as the load barrier would. The address alone can't say: a page is reused as soon as it is emptied.

use jweft_model::{Context, Error, Result};
use jweft_target::{Address, Memory, Process};

use super::collector::{MAX_REGIONS, Span};
use super::constants::z::{
    COLOUR_BITS, DONE_AFTER_USERS, ENTRY_INDEX_SHIFT, GENERATION, MAP_SIZE, REMAPPED_SHIFT,
    REMEMBERED, USERS_BEFORE_END,
};
use crate::tables::{Field, Tables};

enum Colours {
    /// The colour is in the high bits, and selects one of several mappings of the same memory.
    Single {
        good: u64,
        stale: u64,
        forwardings: Address,
    },
    /// The colour is in the low bits. References in frames have none; their stack or chunk has it for them.
    Generational {
        good: u64,
        young: Address,
        old: Address,
    },
}

pub(super) struct Zgc {
    colours: Colours,
    offset_mask: u64,
    granule_shift: u32,
    /// The entries in the page table and in each forwarding table.
    granules: u64,
    pages: Address,
    page_start: Field,
    page_top: Field,
    forwarding_start: Field,
    forwarding_shift: Field,
    forwarding_length: Field,
    /// `None` from JDK 27 on, whose tables leave it out.
    forwarding_users: Option<Field>,
    forwarding_size: u64,
}

/// Which relocations a colour has seen: the old generation's parity in bit 1 and the young one's in bit 0.
/// AArch64 stores the bits inverted.
fn parities(colour: u64) -> Option<u32> {
    let bits = (colour >> REMAPPED_SHIFT) & 0xf;
    [bits, bits ^ 0xf]
        .into_iter()
        .find(|bits| bits.is_power_of_two())
        .map(u64::trailing_zeros)
}

/// On x86-64 an address starts right above the one remapped bit that is set; on AArch64, above the whole colour.
fn uncolour(reference: u64) -> u64 {
    match (reference >> REMAPPED_SHIFT) & 0xf {
        bits if bits.count_ones() == 3 => reference >> COLOUR_BITS,
        _ => {
            reference
                >> (REMAPPED_SHIFT + 1 + (reference >> REMAPPED_SHIFT).trailing_zeros().min(3))
        }
    }
}

/// Thomas Wang's 32-bit hash, which spreads a forwarding table.
fn hash(key: u32) -> u32 {
    let key = (!key).wrapping_add(key << 15);
    let key = (key ^ key >> 12).wrapping_mul(5);
    let key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}

fn unknown_layout() -> Error {
    Error::unsupported("this JVM's ZGC is laid out in a way that jweft doesn't know")
}

impl Zgc {
    pub fn new(memory: &Memory, tables: &Tables, collected_heap: Address) -> Result<Self> {
        if tables.find_field("ZPage::_forwarding").is_some() {
            return Err(Error::unsupported(
                "jweft can't read objects under the experimental ZGC of JDK 11",
            ));
        }
        // JDK 21 has both collectors, and renames the earlier one's classes.
        let renamed =
            tables.find_size("XHeap").is_some() && !tables.switch(memory, "ZGenerational")?;
        let z = if renamed { "X" } else { "Z" };
        let field = |name: &str| tables.field(&format!("{z}{name}"));
        let globals =
            memory.pointer(tables.global(&format!("{z}GlobalsForVMStructs::_instance_p"))?)?;
        let global = |name| {
            let variable =
                field(&format!("GlobalsForVMStructs::_{z}{name}"))?.pointer(memory, globals)?;
            Ok::<_, Error>(memory.u64(variable)?)
        };
        let heap = field("CollectedHeap::_heap")?.at(collected_heap);
        let page_table = field("Heap::_page_table")?.at(heap);
        let forwardings = |table| field("GranuleMapForForwarding::_map")?.pointer(memory, table);
        let colours = if let Ok(table) = field("Heap::_forwarding_table") {
            let (good, stale) = (global("AddressGoodMask")?, global("AddressWeakBadMask")?);
            Colours::Single {
                good,
                stale,
                forwardings: forwardings(table.at(heap))?,
            }
        } else {
            let [id, allocator_at, pages_at, table] = GENERATION;
            let allocator = field("Heap::_page_allocator")?.at(heap);
            let mut found = [None; 2];
            for at in (0..tables.size("ZHeap")?.min(1 << 20).saturating_sub(table))
                .step_by(8)
                .map(|at| heap + at)
            {
                if memory.pointer(at + allocator_at)? == allocator
                    && memory.pointer(at + pages_at)? == page_table
                {
                    found[usize::from(memory.u8(at + id)? != 0)] = Some(forwardings(at + table)?);
                }
            }
            let good = global("PointerStoreGoodMask")?;
            let ([Some(young), Some(old)], Some(_), 0) =
                (found, parities(good), good >> COLOUR_BITS)
            else {
                return Err(unknown_layout());
            };
            Colours::Generational { good, young, old }
        };
        let inner = |outer: &str, inner: &str| {
            Ok::<_, Error>(Field::unlisted(
                field(outer)?.offset + field(inner)?.offset,
                8,
            ))
        };
        let offset_mask = global("AddressOffsetMask")?;
        let granule_shift = tables.constant(&format!("{z}GranuleSizeShift"))? as u32 & 63;
        let most = (offset_mask >> granule_shift).min(MAX_REGIONS - 1) + 1;
        Ok(Self {
            colours,
            offset_mask,
            granule_shift,
            granules: memory.u64(page_table + MAP_SIZE)?.min(most),
            pages: field("GranuleMapForPageTable::_map")?.pointer(memory, page_table)?,
            page_start: inner("Page::_virtual", "VirtualMemory::_start")?,
            page_top: Field::unlisted(field("Page::_top")?.offset, 8),
            forwarding_start: inner("Forwarding::_virtual", "VirtualMemory::_start")?,
            forwarding_shift: field("Forwarding::_object_alignment_shift")?,
            forwarding_length: inner(
                "Forwarding::_entries",
                "AttachedArrayForForwarding::_length",
            )?,
            forwarding_users: field("Forwarding::_ref_count").ok(),
            forwarding_size: tables.size(&format!("{z}Forwarding"))?.next_multiple_of(8),
        })
    }

    /// The address of an offset into the heap.
    fn address(&self, offset: u64) -> Address {
        let base = match self.colours {
            Colours::Single { good, .. } => good,
            Colours::Generational { .. } => self.offset_mask.wrapping_add(1),
        };
        Address(base | offset & self.offset_mask)
    }

    /// The epoch that a stack's watermark has once the collector has started on it.
    pub fn epoch(&self) -> u32 {
        match self.colours {
            Colours::Single { good, .. } => {
                // The four colour bits lie right above the offset, and the epoch is the high half of the bad ones.
                let all = self.offset_mask.wrapping_add(1).wrapping_mul(0xf);
                ((all ^ good) >> 32) as u32
            }
            Colours::Generational { good, .. } => good as u32,
        }
    }

    /// The colour that references are given now.
    pub fn good_colour(&self) -> u64 {
        let (Colours::Single { good, .. } | Colours::Generational { good, .. }) = self.colours;
        good
    }

    /// The forwarding tables of the pages that were last emptied; `None` if one has yet to be.
    pub fn finished_forwardings(&self, process: &Process) -> Result<Option<Vec<u64>>> {
        let (memory, heap) = (process.memory(), self.address(0));
        // The tables have room for terabytes, and the heap's reservation is mapped.
        let mut reserved = process.mappings().iter().rev();
        let last = reserved.find(|it| (heap..heap + self.offset_mask).contains(&it.start));
        let granules = last.map_or(self.granules, |it| (it.end - heap) >> self.granule_shift);
        let tables = match self.colours {
            Colours::Single { forwardings, .. } => vec![forwardings],
            Colours::Generational { young, old, .. } => vec![young, old],
        };
        let mut found = Vec::new();
        for table in tables {
            let bytes = memory.bytes(table, 8 * granules.min(self.granules) as usize)?;
            let all = bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
            found.extend(all.filter(|&it| it != 0));
        }
        found.dedup();
        for &forwarding in &found {
            if self.users(memory, Address(forwarding))? != 0 {
                return Ok(None);
            }
        }
        Ok(Some(found))
    }

    /// Whether `reference` is a plain address, whose colour is kept by its stack, chunk or compiled method.
    pub fn lacks_colour(&self, reference: u64) -> bool {
        matches!(self.colours, Colours::Generational { .. })
            && reference & !self.offset_mask == self.address(0).0
    }

    /// What a table with one pointer for each granule has for `offset`.
    fn granule(&self, memory: &Memory, table: Address, offset: u64) -> Result<Option<Address>> {
        match (offset & self.offset_mask) >> self.granule_shift {
            index if index < self.granules => Ok(memory.pointer(table + 8 * index)?.non_null()),
            _ => Ok(None),
        }
    }

    /// How many threads use the page that a forwarding table is for. Zero once the page has been emptied.
    fn users(&self, memory: &Memory, forwarding: Address) -> Result<i64> {
        if let Some(users) = self.forwarding_users {
            return users.signed(memory, forwarding);
        }
        let at = forwarding + self.forwarding_size - USERS_BEFORE_END;
        match (memory.i32(at)?, memory.u8(at + DONE_AFTER_USERS)?) {
            (users, 0) | (users @ 0, 1) => Ok(users.into()),
            _ => Err(unknown_layout()),
        }
    }

    /// Where a page's table says that the object at `offset` went.
    fn entry(&self, memory: &Memory, forwarding: Address, offset: u64) -> Result<Option<Address>> {
        let start = self.forwarding_start.unsigned(memory, forwarding)?;
        let index = (offset & self.offset_mask).wrapping_sub(start)
            >> (self.forwarding_shift.unsigned(memory, forwarding)? & 63);
        let length = self.forwarding_length.unsigned(memory, forwarding)?;
        if !length.is_power_of_two() || length > 1 << 20 {
            return Err(Error::corrupt(
                "the forwarding table",
                forwarding,
                format!("it has {length} entries"),
            ));
        }
        let first = u64::from(hash(index as u32));
        for probe in first..first + length {
            match memory.u64(forwarding + self.forwarding_size + 8 * (probe & (length - 1)))? {
                entry if entry & 1 == 0 => break,
                entry if entry >> ENTRY_INDEX_SHIFT == index => {
                    return Ok(Some(
                        self.address((entry & ((1 << ENTRY_INDEX_SHIFT) - 1)) >> 1),
                    ));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The current address of the object that was at `offset` before the relocation that `table` describes.
    fn forward(&self, memory: &Memory, table: Address, offset: u64) -> Result<Address> {
        let Some(forwarding) = self.granule(memory, table, offset)? else {
            return Ok(self.address(offset));
        };
        match self
            .entry(memory, forwarding, offset)
            .reading("the forwarding table", forwarding)?
        {
            Some(moved) => Ok(moved),
            None if self.users(memory, forwarding)? != 0 => Ok(self.address(offset)),
            None => Err(Error::corrupt(
                "the object",
                self.address(offset),
                "it was dead, and has been collected",
            )),
        }
    }

    /// Whether `reference` has the form of one.
    fn is_reference(&self, reference: u64) -> bool {
        let base = self.offset_mask.wrapping_add(1);
        match self.colours {
            Colours::Single { .. } => (base..base.wrapping_mul(16)).contains(&reference),
            Colours::Generational { .. } => {
                self.lacks_colour(reference) || self.lacks_colour(uncolour(reference))
            }
        }
    }

    /// The address that a reference holds, before any forwarding.
    pub fn plain(&self, reference: u64) -> Address {
        let shifted =
            matches!(self.colours, Colours::Generational { .. }) && !self.lacks_colour(reference);
        self.address(if shifted {
            uncolour(reference)
        } else {
            reference
        })
    }

    /// The current address of what a reference points to. `colour` is for one that lacks its own, if known.
    pub fn resolve(&self, memory: &Memory, reference: u64, colour: Option<u64>) -> Result<Address> {
        let (good, young, old) = match self.colours {
            _ if reference >> COLOUR_BITS == 0 => return Ok(Address::NULL),
            _ if !self.is_reference(reference) => {
                return Err(Error::corrupt(
                    "the object",
                    Address(reference),
                    "that is no address in the heap",
                ));
            }
            Colours::Single {
                stale, forwardings, ..
            } if reference & stale != 0 => {
                return self.forward(memory, forwardings, reference);
            }
            Colours::Single { .. } => return Ok(self.address(reference)),
            Colours::Generational { good, young, old } => (good, young, old),
        };
        let address = self.plain(reference);
        let colour = match colour {
            _ if !self.lacks_colour(reference) => reference,
            Some(colour) => colour,
            None => return self.deduce(memory, address, [young, old]),
        };
        let (Some(seen), Some(current)) = (parities(colour), parities(good)) else {
            return Err(Error::corrupt(
                "the object",
                address,
                format!("the reference {reference:#x} has no colour"),
            ));
        };
        let table = match seen ^ current {
            0b00 => return Ok(address),
            0b01 => young,
            0b10 => old,
            // Having missed both, it is in at most one table, unless its page went from the old one's to the young.
            _ if colour & REMEMBERED != REMEMBERED
                && self.granule(memory, young, address.0)?.is_some() =>
            {
                young
            }
            _ => old,
        };
        self.forward(memory, table, address.0)
    }

    /// Resolves an address of unknown colour, where only one reading is possible.
    fn deduce(&self, memory: &Memory, address: Address, tables: [Address; 2]) -> Result<Address> {
        for table in tables {
            let Some(forwarding) = self.granule(memory, table, address.0)? else {
                continue;
            };
            let Some(moved) = self.entry(memory, forwarding, address.0)? else {
                continue;
            };
            let emptied = self.users(memory, forwarding)? <= 0;
            if emptied && moved != address && self.span_at(memory, address)?.is_some() {
                return Err(Error::unsupported(format!(
                    "the collector has moved the object at {address} and reused its place, \
                     and nothing says which of the two a reference means"
                )));
            }
            return Ok(moved);
        }
        Ok(address)
    }

    fn span_of(&self, memory: &Memory, page: Address) -> Result<Span> {
        let (start, top) = (
            self.page_start.unsigned(memory, page)?,
            self.page_top.unsigned(memory, page)?,
        );
        Ok(self.address(start)..self.address(start) + top.saturating_sub(start))
    }

    /// The used part of a page, if `address` lies in one.
    pub fn span_at(&self, memory: &Memory, address: Address) -> Result<Option<Span>> {
        let span = self
            .granule(memory, self.pages, address.0)?
            .map(|page| self.span_of(memory, page))
            .transpose()?;
        Ok(span.filter(|span| span.contains(&address)))
    }

    /// The used parts of the pages.
    pub fn spans(&self, memory: &Memory) -> Result<Vec<Span>> {
        let (mut spans, mut scratch, mut last) = (Vec::new(), Vec::new(), 0);
        let bytes = 8 * self.granules;
        for start in (0..bytes).step_by(1 << 18) {
            let view = memory.view(
                self.pages + start,
                (bytes - start).min(1 << 18) as usize,
                &mut scratch,
            )?;
            for &page in view.as_chunks().0 {
                let page = u64::from_le_bytes(page);
                if page != 0 && page != last {
                    spans.push(self.span_of(memory, Address(page))?);
                }
                last = page;
            }
        }
        Ok(spans)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_processors_colours_give_the_same_address_and_parities() {
        let address = 0x400_0012_3458;
        for seen in 0..4 {
            let x86 = address << (13 + seen) | 1 << (12 + seen) | 0x510;
            let arm = address << 16 | (0xf ^ 1 << seen) << 12 | 0x510;
            assert_eq!((uncolour(x86), parities(x86)), (address, Some(seen)));
            assert_eq!((uncolour(arm), parities(arm)), (address, Some(seen)));
        }
    }
}
