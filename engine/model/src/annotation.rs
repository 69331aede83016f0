//! The annotations of a class, in the form that its class file gives them.

use std::rc::Rc;

use crate::{Error, Result};

/// Annotations and arrays inside one another.
const DEEPEST: usize = 32;

/// The value of one of an annotation's elements.
#[derive(Clone, Debug, PartialEq)]
enum Element {
    Int(i32),
    Text(Rc<str>),
    Array(Vec<Element>),
    /// One of a type that nothing here needs.
    Other,
}

/// One annotation. An element that has its default value is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotation {
    /// Its class's descriptor, as in `Lkotlin/Metadata;`.
    pub descriptor: Rc<str>,
    elements: Vec<(Rc<str>, Element)>,
}

/// A class's constant pool, by index.
pub trait Constants {
    /// A `CONSTANT_Utf8`.
    fn text(&self, index: u16) -> Result<Rc<str>>;
    /// A `CONSTANT_Integer`.
    fn int(&self, index: u16) -> Result<i32>;
}

struct Parser<'a> {
    rest: &'a [u8],
    constants: &'a dyn Constants,
}

fn malformed() -> Error {
    Error::unsupported("its annotations are malformed")
}

impl Parser<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(malformed)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.bytes().map(u16::from_be_bytes)
    }

    /// Reads an annotation. One that is not `wanted` costs no look at the constants of its elements.
    fn annotation(
        &mut self,
        wanted: &dyn Fn(&str) -> bool,
        depth: usize,
    ) -> Result<Option<Annotation>> {
        let descriptor = self.constants.text(self.u16()?)?;
        let (is_wanted, mut elements) = (wanted(&descriptor), Vec::new());
        for _ in 0..self.u16()? {
            let (name, element) = (self.u16()?, self.element(is_wanted, depth)?);
            if is_wanted {
                elements.push((self.constants.text(name)?, element));
            }
        }
        Ok(is_wanted.then_some(Annotation {
            descriptor,
            elements,
        }))
    }

    /// JVMS 4.7.16.1.
    fn element(&mut self, is_wanted: bool, depth: usize) -> Result<Element> {
        Ok(match self.bytes()? {
            _ if depth > DEEPEST => return Err(malformed()),
            [b'I'] if is_wanted => Element::Int(self.constants.int(self.u16()?)?),
            [b's'] if is_wanted => Element::Text(self.constants.text(self.u16()?)?),
            [b'['] => {
                let items = (0..self.u16()?).map(|_| self.element(is_wanted, depth + 1));
                Element::Array(items.collect::<Result<_>>()?)
            }
            [b'@'] => self
                .annotation(&|_| false, depth + 1)
                .map(|_| Element::Other)?,
            [b'e'] => self.bytes::<4>().map(|_| Element::Other)?,
            [tag] if b"BCDFIJSZsc".contains(&tag) => self.u16().map(|_| Element::Other)?,
            _ => return Err(malformed()),
        })
    }
}

impl Annotation {
    /// The first in a `RuntimeVisibleAnnotations` attribute whose descriptor is `wanted`.
    pub fn find(
        attribute: &[u8],
        constants: &dyn Constants,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Self>> {
        let mut parser = Parser {
            rest: attribute,
            constants,
        };
        let mut all = (0..parser.u16()?).map(|_| parser.annotation(wanted, 0));
        all.find_map(Result::transpose).transpose()
    }

    /// The values of an element, which may be an array.
    fn values(&self, name: &str) -> &[Element] {
        match self.elements.iter().find(|it| &*it.0 == name) {
            Some((_, Element::Array(items))) => items,
            Some((_, only)) => std::slice::from_ref(only),
            None => &[],
        }
    }

    /// An element of the type `int` or `int[]`.
    pub fn ints(&self, name: &str) -> impl Iterator<Item = i32> {
        self.values(name).iter().filter_map(|it| match it {
            Element::Int(number) => Some(*number),
            _ => None,
        })
    }

    /// An element of the type `String` or `String[]`. Untrusted text.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = Rc<str>> {
        self.values(name).iter().filter_map(|it| match it {
            Element::Text(text) => Some(text.clone()),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A synthetic pool in which each constant is its own index.
    struct Indexes;

    impl Constants for Indexes {
        fn text(&self, index: u16) -> Result<Rc<str>> {
            Ok(index.to_string().into())
        }

        fn int(&self, index: u16) -> Result<i32> {
            Ok(index.into())
        }
    }

    /// `@1(2 = an enum)` and `@3(4 = {5, 6}, 7 = "8")`.
    const TWO: &[u8] =
        b"\0\x02\0\x01\0\x01\0\x02e\0\0\0\0\0\x03\0\x02\0\x04[\0\x02I\0\x05I\0\x06\0\x07s\0\x08";

    #[test]
    fn the_wanted_annotation_is_found_behind_another() {
        let found = Annotation::find(TWO, &Indexes, &|it| it == "3")
            .unwrap()
            .unwrap();
        assert_eq!(Vec::from_iter(found.ints("4")), [5, 6]);
        assert_eq!(Vec::from_iter(found.texts("7")), ["8".into()]);
        assert_eq!(found.ints("absent").count(), 0);
    }

    #[test]
    fn an_attribute_that_is_cut_or_nests_without_end_is_an_error() {
        for end in 0..TWO.len() {
            assert!(Annotation::find(&TWO[..end], &Indexes, &|it| it == "3").is_err());
        }
        let nested = [
            &b"\0\x01\0\x01\0\x01\0\x02"[..],
            &b"[\0\x01".repeat(100_000),
        ]
        .concat();
        assert!(Annotation::find(&nested, &Indexes, &|_| true).is_err());
    }
}
