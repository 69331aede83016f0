//! Objects that are one value to a programmer: boxes, enum constants and big numbers.

use jweft_model::{Kind, Result, Value};

use crate::ObjectRef;

const BOXES: [&str; 8] = [
    "Boolean",
    "Byte",
    "Character",
    "Short",
    "Integer",
    "Long",
    "Float",
    "Double",
];
/// The widest scale that is written out with zeros.
const LONGEST_SCALE: i64 = 40;

/// Whether the class of this name wraps a primitive.
pub fn is_box(class: &str) -> bool {
    (class.strip_prefix("java.lang.")).is_some_and(|it| BOXES.contains(&it))
}

impl ObjectRef<'_> {
    /// The primitive in a box.
    pub fn unboxed(self) -> Result<Option<Value>> {
        let is_box = is_box(&self.class_name()?);
        (is_box.then(|| Ok(self.field("value")?.value()))).transpose()
    }

    /// The name of an enum constant.
    pub fn constant_name(self) -> Result<Option<String>> {
        match self.is_a("java.lang.Enum")? {
            true => self.field("name")?.string(),
            false => Ok(None),
        }
    }

    /// The digits of a `BigInteger` or a `BigDecimal` of up to 128 bits.
    pub fn big_number(self) -> Result<Option<String>> {
        match &*self.class_name()? {
            "java.math.BigInteger" => self.big_integer(),
            "java.math.BigDecimal" => {
                let digits = match self.field("intCompact")?.int()? {
                    i64::MIN => self.field("intVal")?.required()?.big_integer()?,
                    compact => Some(compact.to_string()),
                };
                let scale = self.field("scale")?.int()?;
                Ok(digits.map(|digits| scaled(&digits, scale)))
            }
            _ => Ok(None),
        }
    }

    fn big_integer(self) -> Result<Option<String>> {
        let (heap, words) = (self.objects().heap, self.field("mag")?.required()?.object());
        let array = heap.array(words)?;
        if array.element != Kind::Int || array.length > 4 {
            return Ok(None);
        }
        let mut bytes = vec![0; 4 * array.length as usize];
        heap.elements(words, 0, &mut bytes)?;
        // The most significant word is the first.
        let words = bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it));
        let magnitude = words.fold(0, |high, low| high << 32 | u128::from(low));
        let sign = if self.field("signum")?.int()? < 0 {
            "-"
        } else {
            ""
        };
        Ok(Some(format!("{sign}{magnitude}")))
    }
}

/// `number` times ten to the power of minus `scale`.
fn scaled(number: &str, scale: i64) -> String {
    let (sign, digits) = number.split_at(number.starts_with('-').into());
    match scale {
        0 => number.to_owned(),
        1..=LONGEST_SCALE => {
            let padded = format!("{digits:0>width$}", width = scale as usize + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{number}E{:+}", -scale),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scale_moves_the_point() {
        let cases = [("1999", 2), ("-5", 3), ("12", 0), ("7", -3), ("7", 99)];
        assert_eq!(
            cases.map(|(digits, scale)| super::scaled(digits, scale)),
            ["19.99", "-0.005", "12", "7E+3", "7E-99"]
        );
    }
}
