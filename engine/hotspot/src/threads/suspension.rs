//! Whether JVM TI or `Thread.suspend` has suspended a thread.
//!
//! From JDK 17 on no table lists the flag. It is found beside a member of `JavaThread` that is known by its content.

use jweft_model::{Error, Result};
use jweft_target::{Address, Memory};

use crate::constants::WORD;
use crate::tables::{Field, Tables};

/// Before JDK 17, the bits of `_suspend_flags` for a suspension that was asked for, and for one that has begun.
const EXTERNAL_SUSPEND: u64 = 0x2000_0000 | 0x4000_0000;
/// The first release that suspends through a handshake, and keeps the flag in its `HandshakeState`.
const HANDSHAKE_SUSPENDS: u32 = 17;
/// The first release in which `_async_exceptions_blocked` lies before that flag.
const ASYNC_EXCEPTIONS_FLAG: u32 = 19;
/// The first release that keeps the flag in a `SuspendResumeManager`.
const FLAG_IN_MANAGER: u32 = 26;
/// How the name of a `HandshakeState`'s lock begins.
const LOCK_NAME: &[u8] = b"HandshakeState";
/// A `HandshakeState` begins with its thread and its queue, and then comes its lock.
const LOCK_WORD: usize = 2;
/// A lock's name lies within this many words of its start, after the C library's mutex and condition variable.
const LOCK_WORDS: usize = 16;

/// The bits of a `JavaThread` that are set while it is suspended.
pub struct SuspendFlag {
    field: Field,
    mask: u64,
}

impl SuspendFlag {
    /// Whether the `JavaThread` at `thread` is suspended.
    pub fn is_set(&self, memory: &Memory, thread: Address) -> Result<bool> {
        Ok(self.field.unsigned(memory, thread)? & self.mask != 0)
    }

    /// Finds the flag by looking at one `JavaThread`.
    pub fn find(memory: &Memory, tables: &Tables, thread: Address, release: u32) -> Result<Self> {
        if release < HANDSHAKE_SUSPENDS {
            let offset = tables.field("JavaThread::_suspend_flags")?.offset;
            return Ok(Self {
                field: Field::unlisted(offset, 4),
                mask: EXTERNAL_SUSPEND,
            });
        }
        let bytes = memory.bytes(thread, tables.size("JavaThread")? as usize)?;
        let words = bytes.as_chunks().0.iter();
        let words = Vec::from_iter(words.map(|word| Address(u64::from_le_bytes(*word))));
        let is_name = |word: &Address| {
            let text = memory.bytes(*word, LOCK_NAME.len());
            text.is_ok_and(|text| text[..] == *LOCK_NAME)
        };
        let lock_and_name = |start: usize| {
            let lock = start + LOCK_WORD;
            let name = words.iter().skip(lock).take(LOCK_WORDS).position(is_name)?;
            Some((lock as u64 * WORD, (lock + name) as u64 * WORD))
        };
        let starts = (0..words.len()).filter(|&at| words[at] == thread);
        let unknown =
            || Error::unsupported("this JVM suspends threads in a way that jweft doesn't know");
        // The last such word is the one nearest to the name.
        let (lock, name) = starts.rev().find_map(lock_and_name).ok_or_else(unknown)?;
        // A `SuspendResumeManager` has the flag after the thread and the address of that lock.
        let manager = words
            .windows(2)
            .position(|it| it == [thread, thread + lock]);
        let offset = match manager {
            Some(manager) => (manager as u64 + 2) * WORD,
            // The name ends the lock, and `_active_handshaker` follows it.
            None if release < FLAG_IN_MANAGER => {
                name + 2 * WORD + u64::from(release >= ASYNC_EXCEPTIONS_FLAG)
            }
            None => return Err(unknown()),
        };
        Ok(Self {
            field: Field::unlisted(offset, 1),
            mask: 1,
        })
    }
}
