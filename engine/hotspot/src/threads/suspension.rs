//! Whether JVM TI or `Thread.suspend` has suspended a thread.
//!
//! From JDK 17 on no table lists the flag. It is found beside a member of `JavaThread` that is known by its content.

use jweft_classlib::cached;
use jweft_model::{Context, Error, Result, Thread};
use jweft_target::Address;

use crate::constants::WORD;
use crate::tables::Field;
use crate::vm::HotSpot;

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

impl HotSpot {
    /// See [`Vm::is_suspended`](jweft_model::Vm::is_suspended).
    pub(crate) fn suspended(&self, thread: &Thread, release: u32) -> Result<bool> {
        // The flag concerns the thread on top of the stack.
        let Some(host) = self.host(thread)?.filter(|_| thread.carries().is_none()) else {
            return Ok(false);
        };
        let read = || {
            let find = || self.find_suspend_flag(host.address, release);
            let flag = cached(&self.suspend_flag, find)?;
            let bits = flag.field.unsigned(self.walker.memory(), host.address)?;
            Ok::<_, Error>(bits & flag.mask != 0)
        };
        read().reading("the JavaThread", host.address)
    }

    fn find_suspend_flag(&self, thread: Address, release: u32) -> Result<SuspendFlag> {
        if release < HANDSHAKE_SUSPENDS {
            let offset = self.tables.field("JavaThread::_suspend_flags")?.offset;
            return Ok(SuspendFlag {
                field: Field::unlisted(offset, 4),
                mask: EXTERNAL_SUSPEND,
            });
        }
        let memory = self.walker.memory();
        let bytes = memory.bytes(thread, self.tables.size("JavaThread")? as usize)?;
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
        Ok(SuspendFlag {
            field: Field::unlisted(offset, 1),
            mask: 1,
        })
    }
}
