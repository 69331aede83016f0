//! HPROF's framing: big-endian records, and the heap's own records gathered into segments.

use std::io::{self, Write};
use std::time::SystemTime;

use jweft_model::{Kind, Object, Value};
use rustc_hash::FxHashMap;

/// The serial number of the empty stack trace that objects and classes refer to.
pub const NO_TRACE: u32 = 1;
pub const ID_SIZE: usize = 8;
/// A segment is closed once it has this many bytes.
const SEGMENT: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Tag {
    Name = 0x01,
    LoadClass = 0x02,
    Frame = 0x04,
    Trace = 0x05,
    Segment = 0x1c,
    End = 0x2c,
}

/// The bytes of a record in the making.
#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn object(&mut self, object: Option<Object>) -> &mut Self {
        self.u64(object.map_or(0, |object| object.address().0))
    }

    pub fn kind(&mut self, kind: Kind) -> &mut Self {
        self.bytes(&[match kind {
            Kind::Reference => 2,
            Kind::Boolean => 4,
            Kind::Char => 5,
            Kind::Float => 6,
            Kind::Double => 7,
            Kind::Byte => 8,
            Kind::Short => 9,
            Kind::Int => 10,
            Kind::Long => 11,
        }])
    }

    /// A value in the width of `kind`; zero for one that could not be read.
    pub fn value(&mut self, kind: Kind, value: Option<Value>) -> &mut Self {
        let bits = match value.unwrap_or(Value::Raw(0)) {
            Value::Boolean(value) => value.into(),
            Value::Byte(value) => value as u64,
            Value::Char(value) => value.into(),
            Value::Short(value) => value as u64,
            Value::Int(value) => value as u64,
            Value::Long(value) => value as u64,
            Value::Float(value) => value.to_bits().into(),
            Value::Double(value) => value.to_bits(),
            Value::Reference(object) => object.map_or(0, |object| object.address().0),
            Value::Raw(bits) => bits,
        };
        self.bytes(&bits.to_be_bytes()[8 - width(kind)..])
    }
}

/// The bytes that a value takes in a dump.
pub fn width(kind: Kind) -> usize {
    kind.size().unwrap_or(ID_SIZE)
}

pub struct Stream<'a> {
    out: &'a mut dyn Write,
    names: FxHashMap<Box<str>, u64>,
    /// The open segment, or the record in hand before the heap begins.
    pending: Record,
}

impl<'a> Stream<'a> {
    pub fn start(out: &'a mut dyn Write, taken: SystemTime) -> io::Result<Self> {
        let time = taken
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis() as u64;
        out.write_all(
            &Record::default()
                .bytes(b"JAVA PROFILE 1.0.2\0")
                .u32(ID_SIZE as u32)
                .u64(time)
                .0,
        )?;
        Ok(Self {
            out,
            names: FxHashMap::default(),
            pending: Record::default(),
        })
    }

    /// The id of a name. Its record is written on first use, so use each name before any other record.
    pub fn name(&mut self, name: &str) -> io::Result<u64> {
        if let Some(&id) = self.names.get(name) {
            return Ok(id);
        }
        let id = self.names.len() as u64 + 1;
        self.names.insert(name.into(), id);
        self.record(Tag::Name, |record| record.u64(id).bytes(name.as_bytes()))?;
        Ok(id)
    }

    pub fn record(
        &mut self,
        tag: Tag,
        fill: impl FnOnce(&mut Record) -> &mut Record,
    ) -> io::Result<()> {
        self.close_segment()?;
        fill(&mut self.pending);
        self.send(tag, 0)
    }

    /// Adds one of the heap's records to the open segment.
    pub fn heap(
        &mut self,
        tag: u8,
        fill: impl FnOnce(&mut Record) -> &mut Record,
    ) -> io::Result<()> {
        fill(self.pending.bytes(&[tag]));
        if self.pending.0.len() >= SEGMENT {
            self.close_segment()
        } else {
            Ok(())
        }
    }

    /// Starts a heap record whose last `rest` bytes follow through [`Stream::more`], so that no large array is held whole.
    pub fn heap_with_rest(
        &mut self,
        tag: u8,
        rest: usize,
        fill: impl FnOnce(&mut Record) -> &mut Record,
    ) -> io::Result<()> {
        if rest < SEGMENT {
            if self.pending.0.len() >= SEGMENT {
                self.close_segment()?;
            }
            fill(self.pending.bytes(&[tag]));
            return Ok(());
        }
        self.close_segment()?;
        fill(self.pending.bytes(&[tag]));
        self.send(Tag::Segment, rest)
    }

    pub fn more(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.pending.0.is_empty() {
            return self.out.write_all(bytes);
        }
        self.pending.bytes(bytes);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.record(Tag::End, |record| record)
    }

    fn close_segment(&mut self) -> io::Result<()> {
        if self.pending.0.is_empty() {
            Ok(())
        } else {
            self.send(Tag::Segment, 0)
        }
    }

    fn send(&mut self, tag: Tag, rest: usize) -> io::Result<()> {
        let length = u32::try_from(self.pending.0.len() + rest).map_err(io::Error::other)?;
        self.out
            .write_all(&Record::default().bytes(&[tag as u8]).u32(0).u32(length).0)?;
        self.out.write_all(&self.pending.0)?;
        self.pending.0.clear();
        Ok(())
    }
}
