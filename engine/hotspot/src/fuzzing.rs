//! The parsers of layout tables and compressed streams, run over synthetic memory for the fuzzers and property tests.

use std::rc::Rc;

use jweft_model::Result;
use jweft_target::synthetic::Synthetic;
use jweft_target::{Address, Arch, Process};

use crate::code::OopMaps;
use crate::code::nmethod::NmethodLayout;
use crate::constants::WORD;
use crate::slot_layout::CompiledLayout;
use crate::slots::compiled;
use crate::stream::{Encoding, Stream};
use crate::tables::Tables;

const BASE: Address = Address(0x1000);

/// Each table's columns. A row is one word per column.
const TABLES: [(&str, &[&str]); 4] = [
    (
        "Struct",
        &[
            "TypeName",
            "FieldName",
            "TypeString",
            "IsStatic",
            "Offset",
            "Address",
        ],
    ),
    ("Type", &["TypeName", "SuperclassName", "Size"]),
    ("IntConstant", &["Name", "Value"]),
    ("LongConstant", &["Name", "Value"]),
];

/// Classes, each with fields of type `int` that follow one another.
const CLASSES: [(&str, &[&str]); 5] = [
    (
        "nmethod",
        &[
            "_scopes_pcs_offset",
            "_dependencies_offset",
            "_scopes_data_offset",
            "_data_offset",
            "_metadata_offset",
            "_orig_pc_offset",
            "_deopt_handler_offset",
            "_method",
        ],
    ),
    (
        "PcDesc",
        &["_pc_offset", "_scope_decode_offset", "_obj_decode_offset"],
    ),
    ("ImmutableOopMapSet", &["_count", "_size"]),
    ("ImmutableOopMapPair", &["_pc_offset", "_oopmap_offset"]),
    ("ImmutableOopMap", &["_count"]),
];

const CONSTANTS: [(&str, u64); 14] = [
    ("Location::TYPE_MASK", 15),
    ("Location::WHERE_MASK", 16),
    ("Location::WHERE_SHIFT", 4),
    ("Location::invalid", 0),
    ("Location::oop", 2),
    ("Location::narrowoop", 8),
    ("Location::lng", 4),
    ("Location::dbl", 6),
    ("OopMapValue::type_bits", 2),
    ("OopMapValue::oop_value", 0),
    ("OopMapValue::narrowoop_value", 1),
    ("OopMapValue::callee_saved_value", 2),
    ("OopMapValue::derived_oop_value", 3),
    ("ConcreteRegisterImpl::number_of_registers", 64),
];

/// Well-formed tables at [`BASE`], with the addresses of the variables that describe them.
#[derive(Default)]
struct Image {
    bytes: Vec<u8>,
    exports: Vec<(String, Address)>,
}

impl Image {
    fn new() -> Self {
        let mut image = Self::default();
        let [int, flag, name, value, flags, count] =
            ["int", "JVMFlag", "_name", "_addr", "flags", "numFlags"].map(|it| image.text(it));
        let first_flag = image.words(&[name, int]);
        let mut members = vec![flag, name, 0, 0, 0, 0, flag, value, 0, 0, WORD, 0];
        members.extend([flag, flags, 0, 1, 0, image.words(&[first_flag])]);
        members.extend([flag, count, 0, 1, 0, image.words(&[1])]);
        let version = ["Abstract_VM_Version", "_vm_major_version"].map(|it| image.text(it));
        members.extend([version[0], version[1], 0, 1, 0, image.words(&[21])]);
        let mut types = vec![int, 0, 4, flag, 0, 2 * WORD];
        for (class, fields) in CLASSES {
            let class = image.text(class);
            types.extend([class, flag, 4 * fields.len() as u64]);
            for (index, field) in (0..).zip(fields) {
                members.extend([class, image.text(field), int, 0, 4 * index, 0]);
            }
        }
        let constants = CONSTANTS
            .map(|(name, value)| [image.text(name), value])
            .concat();
        for ((table, columns), rows) in TABLES.into_iter().zip([members, types, constants, vec![]])
        {
            let first = image.words(&rows);
            image.words(&[0]);
            image.export(format!("{table}s"), first);
            image.export(
                format!("{table}EntryArrayStride"),
                columns.len() as u64 * WORD,
            );
            for (index, column) in (0..).zip(columns) {
                image.export(format!("{table}Entry{column}Offset"), index * WORD);
            }
        }
        image
    }

    fn append(&mut self, bytes: impl IntoIterator<Item = u8>) -> u64 {
        let start = BASE.0 + self.bytes.len() as u64;
        self.bytes.extend(bytes);
        start
    }

    fn text(&mut self, text: &str) -> u64 {
        self.append(text.bytes().chain([0]))
    }

    fn words(&mut self, words: &[u64]) -> u64 {
        self.append(words.iter().flat_map(|word| word.to_le_bytes()))
    }

    fn export(&mut self, name: String, value: u64) {
        let address = Address(self.words(&[value]));
        self.exports.push((format!("gHotSpotVM{name}"), address));
    }

    fn tables(&self) -> Result<Tables> {
        let symbol = |name: &str| Some(self.exports.iter().find(|it| it.0 == name)?.1);
        Tables::read(process(&self.bytes).memory(), &symbol)
    }
}

fn process(bytes: &[u8]) -> Rc<Process> {
    Synthetic::new(Arch::X86_64).write(BASE, bytes).process()
}

/// The layouts through which streams are read.
struct Layouts {
    nmethod: NmethodLayout,
    values: CompiledLayout,
    oop_maps: OopMaps,
    encoding: Encoding,
}

impl Layouts {
    fn new(tables: &Tables, encoding: Encoding) -> Result<Self> {
        Ok(Self {
            nmethod: NmethodLayout::new(process(&[0]).memory(), tables)?,
            values: CompiledLayout::new(tables)?,
            oop_maps: OopMaps::new(tables, encoding)?,
            encoding,
        })
    }

    /// Reads `bytes` as each thing that holds a stream, and counts those that they pass for.
    fn read(&self, bytes: &[u8]) -> usize {
        let process = process(bytes);
        let (memory, end) = (process.memory(), BASE + bytes.len() as u64);
        let stream = || Stream::new(memory, self.encoding, BASE, end);
        let scope = || {
            let nmethod = self.nmethod.read(memory, BASE, BASE).ok()?;
            let record = nmethod.record_near(memory, BASE + 8).ok()??;
            nmethod
                .scope(memory, self.encoding, record.scope, record.objects)
                .ok()
        };
        let outcomes = [
            scope().is_some(),
            stream().line_table().is_ok(),
            compiled::Parser::new(&self.values)
                .list(&mut stream(), 0)
                .is_ok(),
            self.oop_maps.entries(memory, BASE, end).is_ok(),
        ];
        outcomes.into_iter().filter(|&passes| passes).count()
    }
}

/// Flips the bits `damage` in well-formed tables, resolves layouts from them, and reads through those.
pub fn check_tables(damage: &[u8]) -> Result<()> {
    let mut image = Image::new();
    for (byte, bits) in image.bytes.iter_mut().zip(damage) {
        *byte ^= bits;
    }
    Layouts::new(&image.tables()?, Encoding::ZeroFree)?.read(&[1; 64]);
    Ok(())
}

/// Reads `bytes` in both encodings as a compiled method, a line table, a list of values and an oop map.
/// Returns how many of those readings succeed.
pub fn check_streams(bytes: &[u8]) -> usize {
    thread_local! {
        static LAYOUTS: [Layouts; 2] = [Encoding::Pack200, Encoding::ZeroFree].map(|encoding| {
            let tables = Image::new().tables();
            tables.and_then(|it| Layouts::new(&it, encoding)).expect("the tables are well formed")
        });
    }
    LAYOUTS.with(|layouts| layouts.iter().map(|it| it.read(bytes)).sum())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn undamaged_input_gets_through_the_parsers() {
        check_tables(&[]).unwrap();
        // In Pack200's encoding, zeros are an empty line table, list of values and oop map.
        assert!(check_streams(&[0; 8]) >= 3);
    }

    /// The writer's side of [`Stream::unsigned`].
    fn encode(encoding: Encoding, mut value: u32) -> Vec<u8> {
        let bias = u32::from(encoding == Encoding::ZeroFree);
        let (mut bytes, low) = (Vec::new(), 192 - bias);
        while value >= low && bytes.len() < 4 {
            bytes.push((192 + (value - low) % 64) as u8);
            value = (value - low) / 64;
        }
        bytes.push((value + bias) as u8);
        bytes
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_number_reads_back_and_is_refused_when_cut(bits: u32, shift in 0..32u32, zero_free: bool) {
            let encoding = if zero_free { Encoding::ZeroFree } else { Encoding::Pack200 };
            let bytes = encode(encoding, bits >> shift);
            let (process, end) = (process(&bytes), BASE + bytes.len() as u64);
            let read = |end| Stream::new(process.memory(), encoding, BASE, end).unsigned().ok();
            prop_assert_eq!(read(end), Some(bits >> shift));
            prop_assert_eq!(read(end - 1), None);
        }

        #[test]
        fn any_stream_is_read_or_refused_without_a_panic(
            bytes in prop::collection::vec(prop_oneof![3 => 0..12u8, 1 => any::<u8>()], 0..200),
        ) {
            check_streams(&bytes);
        }

        #[test]
        fn damaged_tables_are_read_or_refused_without_a_panic(
            flips in prop::collection::vec((any::<prop::sample::Index>(), 1..=255u8), 1..4),
        ) {
            let mut damage = vec![0; Image::new().bytes.len()];
            for (at, bits) in flips {
                *at.get_mut(&mut damage) = bits;
            }
            let _ = check_tables(&damage);
        }
    }
}
