//! `java.lang.String` in its three encodings.

use jweft_classlib::Text;
use jweft_model::{Object, Value};

use crate::heap::{SyntheticHeap, error, reference};

const STRING: &str = "java.lang.String";

fn utf16(units: impl IntoIterator<Item = u16>) -> Vec<u8> {
    units.into_iter().flat_map(u16::to_le_bytes).collect()
}

fn compact(heap: &mut SyntheticHeap, coder: i8, bytes: &[u8]) -> Object {
    let value = reference(heap.primitives("[B", bytes));
    heap.object(STRING, &[("value", value), ("coder", Value::Byte(coder))])
}

#[test]
fn the_coder_tells_latin_1_from_utf_16() {
    let mut heap = SyntheticHeap::of_jdk();
    let latin = compact(&mut heap, 0, b"caf\xe9 \x80");
    let wide = compact(&mut heap, 1, &utf16("線 🧵".encode_utf16()));
    assert_eq!(heap.at(latin).string().unwrap(), "café \u{80}");
    assert_eq!(heap.at(wide).string().unwrap(), "線 🧵");
}

#[test]
fn a_string_of_jdk_8_has_characters_and_no_coder() {
    let mut heap = SyntheticHeap::new();
    heap.declare(STRING, &["L value"]);
    let value = heap.primitives("[C", &utf16("né 線".encode_utf16()));
    let string = heap.object(STRING, &[("value", reference(value))]);
    assert_eq!(heap.at(string).string().unwrap(), "né 線");
}

#[test]
fn an_unpaired_surrogate_becomes_the_replacement_character() {
    let mut heap = SyntheticHeap::of_jdk();
    let string = compact(&mut heap, 1, &utf16([0x61, 0xd83e, 0x62]));
    assert_eq!(heap.at(string).string().unwrap(), "a\u{fffd}b");
}

#[test]
fn a_cut_string_keeps_its_whole_length() {
    let mut heap = SyntheticHeap::of_jdk();
    let string = compact(&mut heap, 1, &utf16("αβγδ".encode_utf16()));
    for (max, text, truncated) in [(4, "αβγδ", false), (3, "αβγ", true), (0, "", true)] {
        let expected = Text {
            text: text.into(),
            length: 4,
            truncated,
        };
        assert_eq!(heap.library().text(&heap, string, max).unwrap(), expected);
    }
}

#[test]
fn a_string_whose_constructor_is_running_is_empty() {
    let mut heap = SyntheticHeap::of_jdk();
    let string = heap.object(STRING, &[]);
    assert_eq!(heap.at(string).string().unwrap(), "");
}

#[test]
fn what_is_no_string_is_refused() {
    let mut heap = SyntheticHeap::of_jdk();
    let numbers = heap.primitives("[I", &[0; 8]);
    let damaged = heap.object(STRING, &[("value", reference(numbers))]);
    assert!(error(heap.at(numbers).string()).ends_with("it is no java.lang.String"));
    assert_eq!(
        error(heap.at(damaged).string()),
        format!(
            "cannot read the string at {damaged}: its value is no array of bytes or characters"
        )
    );
}
