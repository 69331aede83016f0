//! Compressed input, as the formats' own tools write it.

use std::io::{self, ErrorKind, Read, Seek, Write};
use std::process::Command;

use jweft_target::decompress;

/// The tools whose formats have a checksum and may be concatenated.
const CHECKED: [&str; 7] = [
    "gzip",
    "zstd",
    "pzstd",
    "zstd --long=31",
    "lz4 -B4",
    "bzip2 -1",
    "xz -0",
];

/// Long enough for several blocks in each format.
fn text() -> Vec<u8> {
    (0..15_000u64)
        .flat_map(|n| format!("thread {n} at {:x}\n", n.wrapping_mul(0x9e37_79b9)).into_bytes())
        .collect()
}

fn compress(tool: &str, bytes: &[u8]) -> Vec<u8> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(bytes).unwrap();
    input.rewind().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("cat | {tool} -c")])
        .stdin(input)
        .output()
        .unwrap();
    assert!(output.status.success(), "{tool}: {output:?}");
    output.stdout
}

fn expand(input: impl Read) -> (Vec<u8>, Result<(), ErrorKind>) {
    let mut bytes = Vec::new();
    let end = decompress(input).and_then(|mut it| it.read_to_end(&mut bytes));
    (bytes, end.map(drop).map_err(|error| error.kind()))
}

/// A pipe at its slowest.
struct ByteByByte<'a>(&'a [u8]);

impl Read for ByteByByte<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

#[test]
fn plain_input_passes_through() {
    for text in [&b""[..], b"{", b"BZh9 is how this log starts"] {
        assert_eq!(expand(ByteByByte(text)), (text.to_vec(), Ok(())));
    }
}

#[test]
fn each_format_gives_the_bytes_however_they_arrive() {
    for tool in CHECKED.into_iter().chain(["lz4 -l"]) {
        for text in [&b""[..], &text()[..3000]] {
            assert_eq!(
                expand(ByteByByte(&compress(tool, text))),
                (text.to_vec(), Ok(())),
                "{tool}"
            );
        }
    }
}

#[test]
fn members_that_follow_one_another_are_one_stream() {
    for tool in CHECKED {
        let members = ["one ", "", "two"].map(|it| compress(tool, it.as_bytes()));
        assert_eq!(
            expand(&members.concat()[..]),
            (b"one two".to_vec(), Ok(())),
            "{tool}"
        );
    }
}

#[test]
fn a_cut_stream_gives_a_true_start_and_says_that_it_is_cut() {
    let text = text();
    for tool in CHECKED {
        let packed = compress(tool, &text);
        let (bytes, end) = expand(&packed[..packed.len() * 9 / 10]);
        assert_eq!(end, Err(ErrorKind::UnexpectedEof), "{tool}");
        assert!(
            bytes.len() > text.len() / 4 && text.starts_with(&bytes),
            "{tool}: {}",
            bytes.len()
        );

        let packed = compress(tool, &text[..300]);
        // pzstd's first twelve bytes are a whole frame.
        for len in 13..packed.len() {
            let (bytes, end) = expand(&packed[..len]);
            assert_eq!(end, Err(ErrorKind::UnexpectedEof), "{tool} cut at {len}");
            assert!(text.starts_with(&bytes), "{tool} cut at {len}");
        }
    }
}

#[test]
fn no_changed_byte_passes_for_a_whole_stream_of_other_bytes() {
    let text = &text()[..300];
    for tool in CHECKED {
        let packed = compress(tool, text);
        let mut damaged = 0;
        for at in 16..packed.len() {
            let mut changed = packed.clone();
            changed[at] ^= 4;
            let (bytes, end) = expand(&changed[..]);
            assert!(end.is_err() || bytes == text, "{tool} changed at {at}");
            damaged += usize::from(end == Err(ErrorKind::InvalidData));
        }
        assert!(damaged > packed.len() / 2, "{tool}: {damaged}");
    }
}
