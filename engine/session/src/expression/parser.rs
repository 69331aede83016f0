//! The syntax of `jprint`: a name or an address, then fields and indexes.

use std::ops::Range;

use jweft_model::Value;
use jweft_target::Address;

use super::Mistake;

/// Brackets within brackets.
const DEEPEST: usize = 16;
/// Bytes in an expression.
const LONGEST: usize = 1 << 16;

/// A path, each step of it with the bytes of the text that it came from.
#[derive(Debug, PartialEq)]
pub struct Path {
    pub start: (Start, Range<usize>),
    pub steps: Vec<(Step, Range<usize>)>,
}

#[derive(Debug, PartialEq)]
pub enum Start {
    Name(String),
    Address(Address),
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Field(String),
    Index(Index),
}

#[derive(Debug, PartialEq)]
pub enum Index {
    Literal(Value),
    Text(String),
    Path(Path),
}

/// Parses the whole of `text`.
pub fn parse(text: &str) -> Result<Path, Mistake> {
    if text.len() > LONGEST {
        return Err(Mistake::new(
            0..0,
            format!("an expression has at most {LONGEST} bytes"),
        ));
    }
    // A line of Java may have been pasted with its end.
    let mut parser = Parser {
        text: text.trim_end().trim_end_matches(';'),
        at: 0,
    };
    let path = parser.path(0)?;
    match parser.peek() {
        None => Ok(path),
        Some(_) => Err(parser.mistake("only fields and indexes may follow, as in order.items[0]")),
    }
}

/// Whether `c` may be part of a name.
pub fn is_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// The next character that is no space.
    fn peek(&mut self) -> Option<char> {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest.chars().next()
    }

    fn takes(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        self.at += if is_next { wanted.len_utf8() } else { 0 };
        is_next
    }

    fn mistake(&mut self, message: &str) -> Mistake {
        let width = self.peek().map_or(0, char::len_utf8);
        Mistake::new(self.at..self.at + width, message)
    }

    fn word(&mut self, expected: &str) -> Result<(&'a str, Range<usize>), Mistake> {
        if !self.peek().is_some_and(is_name) {
            return Err(self.mistake(expected));
        }
        let (start, rest) = (self.at, &self.text[self.at..]);
        self.at += rest.find(|c| !is_name(c)).unwrap_or(rest.len());
        let place = start..self.at;
        if self.peek() == Some('(') {
            let message = "no method can be called, since nothing runs in the JVM. Name a field, or use [ ] for get";
            return Err(Mistake::new(place, message));
        }
        Ok((&self.text[place.clone()], place))
    }

    fn path(&mut self, depth: usize) -> Result<Path, Mistake> {
        if depth == DEEPEST {
            return Err(self.mistake("the brackets are nested too deeply"));
        }
        let (word, place) = self.word("expected a variable, a class or an object's address")?;
        let address = word
            .parse()
            .ok()
            .filter(|_| word.to_ascii_lowercase().starts_with("0x"));
        let start = match address {
            Some(address) => Start::Address(address),
            None if !word.starts_with(|c: char| c.is_ascii_digit()) => Start::Name(word.to_owned()),
            None => {
                return Err(Mistake::new(
                    place,
                    "an address is hexadecimal, as in 0xfef9d358",
                ));
            }
        };
        let mut steps = Vec::new();
        loop {
            self.peek();
            let from = self.at;
            if self.takes('.') {
                let (name, place) = self.word("expected a field's name")?;
                steps.push((Step::Field(name.to_owned()), place));
            } else if self.takes('[') {
                let index = self.index(depth)?;
                if !self.takes(']') {
                    return Err(self.mistake("expected ]"));
                }
                steps.push((Step::Index(index), from..self.at));
            } else {
                return Ok(Path {
                    start: (start, place),
                    steps,
                });
            }
        }
    }

    fn index(&mut self, depth: usize) -> Result<Index, Mistake> {
        let (next, start) = (self.peek(), self.at);
        match next {
            Some('"') => return self.quoted('"').map(Index::Text),
            Some('\'') => {
                return match Vec::from_iter(self.quoted('\'')?.encode_utf16())[..] {
                    [unit] => Ok(Index::Literal(Value::Char(unit))),
                    _ => Err(Mistake::new(start..self.at, "a string has double quotes")),
                };
            }
            _ => {}
        }
        let sign = if self.takes('-') { "-" } else { "" };
        let (word, _) = self.word("expected an index or a key")?;
        let digits = format!("{sign}{}", word.replace('_', ""));
        let long = digits.trim_end_matches(['L', 'l']).parse();
        Ok(Index::Literal(match (word, digits.parse(), long) {
            ("null", ..) => Value::Reference(None),
            ("true" | "false", ..) => Value::Boolean(word == "true"),
            (_, Ok(number), _) => Value::Int(number),
            (.., Ok(number)) => Value::Long(number),
            _ => {
                self.at = start;
                return self.path(depth + 1).map(Index::Path);
            }
        }))
    }

    /// A literal with Java's escapes.
    fn quoted(&mut self, quote: char) -> Result<String, Mistake> {
        let (start, mut units) = (self.at, Vec::new());
        let mut rest = self.text[start + 1..].chars();
        loop {
            let here = self.text.len() - rest.as_str().len();
            let c = match rest.next() {
                None => {
                    return Err(Mistake::new(
                        start..start + 1,
                        "this quotation mark is not closed",
                    ));
                }
                Some(c) if c == quote => {
                    self.at = here + 1;
                    return Ok(String::from_utf16_lossy(&units));
                }
                Some('\\') => match rest.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    Some(c @ ('\\' | '"' | '\'')) => c,
                    escape => {
                        let digits = String::from_iter(rest.by_ref().take(4));
                        let unit = u16::from_str_radix(&digits, 16).ok();
                        let wrong =
                            || Mistake::new(here..here + 1, "this escape is not one of Java's");
                        units.push(unit.filter(|_| escape == Some('u')).ok_or_else(wrong)?);
                        continue;
                    }
                },
                Some(c) => c,
            };
            units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(text: &str) -> Step {
        parse(&format!("m[{text}]")).unwrap().steps.remove(0).0
    }

    #[test]
    fn keys_are_written_as_in_java() {
        let literal = |value| Step::Index(Index::Literal(value));
        assert_eq!(index(" -1_000 "), literal(Value::Int(-1000)));
        assert_eq!(index("5L"), literal(Value::Long(5)));
        assert_eq!(index("9000000000"), literal(Value::Long(9_000_000_000)));
        assert_eq!(index(r"'\''"), literal(Value::Char(39)));
        let text = Step::Index(Index::Text("a]\"\n🧵é".into()));
        assert_eq!(index(r#""a]\"\n\ud83e\uddf5é""#), text);
        assert!(matches!(index("a.b[0]"), Step::Index(Index::Path(_))));
    }

    #[test]
    fn a_mistake_has_its_place() {
        let place = |text| parse(text).unwrap_err().place;
        let texts = ["a.b()", "a..b", "a[1", "a[\"x", "a + 1", "12", "", "é.é é"];
        assert_eq!(
            texts.map(place),
            [2..3, 2..3, 3..3, 2..3, 2..3, 0..2, 0..0, 6..8]
        );
    }

    #[test]
    fn any_text_gives_a_path_or_a_place_within_it() {
        let pieces = [
            "a", "é", ".", "[", "]", "\"", "'", "\\", "u", "0x", "1", "-", " ", "(", ";",
        ];
        let mut seed = 13_u64;
        for _ in 0..20_000 {
            let mut next = || {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (seed >> 33) as usize
            };
            let text = String::from_iter((0..next() % 12).map(|_| pieces[next() % pieces.len()]));
            if let Err(mistake) = parse(&text) {
                assert!(text.get(mistake.place).is_some(), "{text}");
            }
        }
    }
}
