//! Cached reads of target memory.
//!
//! A direct-mapped table holds one *window* per 64 KiB block: a run of target bytes that lies in our own address
//! space. Over a core a window is a whole mapped segment. Otherwise it is a run of pages copied into the slot's buffer.

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::small_core::recorder::Recorder;
use crate::space::Space;
use crate::{Address, Fault, Origin, PAGE, procfs};

const BLOCK: u64 = 64 * 1024;
const PAGES: u32 = (BLOCK / PAGE) as u32;
/// Bounds the copies at 64 MiB. More makes a sweep through a large heap slower, since each page must be faulted in.
const SLOTS: usize = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// [`Memory::bytes`] allocates no more than this ahead of what it has read.
const STEP: usize = 1 << 20;

/// The console's side of long work.
pub trait Observer {
    /// Whether the user has asked to stop.
    fn cancelled(&self) -> bool;

    /// Reports that `done` of `total` units of `what` are finished.
    fn progress(&self, what: &'static str, done: u64, total: u64);

    /// Reports that the target has died or run on. The command must end as if cancelled, and give this cause.
    fn target_lost(&self, _cause: &str) {}

    /// For how long a live process may stand still while nothing is read from it.
    fn max_idle(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// Waits, while the target runs.
    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

/// Counters of the cache since the stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Reads asked of the cache.
    pub lookups: u64,
    /// Lookups that found no window.
    pub misses: u64,
    /// Misses that displaced another block.
    pub collisions: u64,
    /// Requests to the target.
    pub reads: u64,
    /// Bytes copied from the target, or brought into view from a mapped core.
    pub bytes_read: u64,
}

/// `len` bytes at `data` hold the target's bytes from `start`.
#[derive(Clone, Copy)]
struct Window {
    start: u64,
    len: u64,
    data: *const u8,
}

impl Window {
    const EMPTY: Self = Self {
        start: 0,
        len: 0,
        data: ptr::null(),
    };

    /// Where `address` is, and how many bytes follow it; none if it is outside.
    #[inline(always)]
    fn at(self, address: Address) -> (*const u8, u64) {
        let offset = address.0.wrapping_sub(self.start);
        (
            self.data.wrapping_add(offset as usize),
            self.len.saturating_sub(offset),
        )
    }
}

/// The copied pages of one block.
#[derive(Default)]
struct Block {
    start: Address,
    /// One bit per page that `bytes` holds.
    valid: u32,
    /// Allocated once and never moved, since windows point into it.
    bytes: Vec<u8>,
}

/// The target's memory at one stop, behind a bounded cache. Data is little-endian.
pub struct Memory {
    windows: Box<[Cell<Window>; SLOTS]>,
    lookups: Cell<u64>,
    blocks: OnceCell<Box<[RefCell<Block>]>>,
    stats: Cell<Stats>,
    observer: RefCell<Option<Rc<dyn Observer>>>,
    polled: Cell<Instant>,
    reported: Cell<Instant>,
    cancelled: Cell<bool>,
    /// The fault with which the target was lost.
    lost: OnceCell<Fault>,
    resumed: Cell<bool>,
    /// With one, `windows` stays empty between reads, so that each is noted and no other read pays for that.
    recorder: RefCell<Option<Recorder>>,
    pub(crate) space: Space,
}

macro_rules! integer_readers {
    ($($name:ident)*) => {$(
        #[doc = concat!("Reads one `", stringify!($name), "`.")]
        #[inline(always)]
        pub fn $name(&self, address: Address) -> Result<$name, Fault> {
            self.array(address).map($name::from_le_bytes)
        }
    )*};
}

/// Folds in the high bits, because heaps and stacks start at round addresses.
#[inline(always)]
fn slot(address: Address) -> usize {
    ((address.0 >> 16) ^ (address.0 >> 28)) as usize % SLOTS
}

impl Memory {
    pub(crate) fn new(space: Space) -> Self {
        Self {
            windows: Box::new([const { Cell::new(Window::EMPTY) }; SLOTS]),
            lookups: Cell::new(0),
            blocks: OnceCell::new(),
            stats: Cell::default(),
            observer: RefCell::new(None),
            polled: Cell::new(Instant::now()),
            reported: Cell::new(Instant::now()),
            cancelled: Cell::new(false),
            lost: OnceCell::new(),
            resumed: Cell::new(false),
            recorder: RefCell::new(None),
            space,
        }
    }

    integer_readers!(u8 u16 u32 u64 i8 i16 i32 i64);

    /// Reads one pointer.
    #[inline(always)]
    pub fn pointer(&self, address: Address) -> Result<Address, Fault> {
        self.u64(address).map(Address)
    }

    /// Reads `N` bytes.
    #[inline(always)]
    pub fn array<const N: usize>(&self, address: Address) -> Result<[u8; N], Fault> {
        let (data, available) = self.lookup(address);
        if N > 0 && available >= N as u64 {
            // SAFETY: a window in the table is valid for its length, and `N` bytes of it remain.
            return Ok(unsafe { data.cast::<[u8; N]>().read() });
        }
        let mut bytes = [0; N];
        self.read_missed(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Fills `buffer`. A read of 64 KiB or more goes round the cache, so a scan evicts nothing.
    #[inline]
    pub fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let (data, available) = self.lookup(address);
        if available > 0 && available >= buffer.len() as u64 {
            // SAFETY: as in `array`; and no reference into a block's buffer is ever handed out.
            unsafe { ptr::copy_nonoverlapping(data, buffer.as_mut_ptr(), buffer.len()) };
            return Ok(());
        }
        self.read_missed(address, buffer)
    }

    /// Reads `len` bytes. A wild length faults at the end of the mapping instead of being allocated.
    pub fn bytes(&self, address: Address, len: usize) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let done = bytes.len();
            bytes.resize(done + STEP.min(len - done), 0);
            self.read(address + done as u64, &mut bytes[done..])?;
        }
        Ok(bytes)
    }

    /// The `len` bytes at `address`, for scans: borrowed from a mapped core, or else read into `scratch`.
    /// The caller bounds `len`; 256 KiB keeps a live scan within the processor's cache.
    pub fn view<'a>(
        &'a self,
        address: Address,
        len: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Fault> {
        self.check_cancelled()?;
        if let Some(bytes) = self.mapped(address).and_then(|bytes| bytes.get(..len)) {
            self.count(|stats| stats.bytes_read += len as u64);
            return Ok(bytes);
        }
        if scratch.len() < len {
            scratch.resize(len, 0);
        }
        self.read(address, &mut scratch[..len])?;
        Ok(&scratch[..len])
    }

    /// The bytes from `address` to the end of its segment in a mapped core. The slice may go to other threads.
    pub fn mapped(&self, address: Address) -> Option<&[u8]> {
        let (start, bytes) = (self.space.mapped(address).ok()?).filter(|_| !self.is_recording())?;
        bytes.get((address - start) as usize..)
    }

    /// Tells the processor that the `len` bytes at `address` will soon be read, as far as the cache has them.
    #[inline]
    pub fn prefetch(&self, address: Address, len: u64) {
        let (data, available) = self.windows[slot(address)].get().at(address);
        for offset in (0..len.min(available) as usize).step_by(64) {
            let _line = data.wrapping_add(offset);
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch reads nothing and never faults.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
            }
        }
    }

    /// Reads a NUL-terminated string without its NUL, or its first `max` bytes.
    pub fn c_string(&self, address: Address, max: usize) -> Result<Vec<u8>, Fault> {
        let mut text = Vec::new();
        let mut buffer = [0; 64];
        // A small core has nothing of what follows the string.
        let step = if self.is_small() { 1 } else { buffer.len() };
        while text.len() < max {
            let at = address + text.len() as u64;
            let piece = &mut buffer[..(step - at.0 as usize % step).min(max - text.len())];
            self.read(at, piece)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                break;
            }
        }
        Ok(text)
    }

    /// [`Memory::c_string`] as text. What is no UTF-8 is replaced.
    pub fn c_text(&self, address: Address, max: usize) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.c_string(address, max)?).into_owned())
    }

    /// The cache's counters.
    pub fn stats(&self) -> Stats {
        Stats {
            lookups: self.lookups.get(),
            ..self.stats.get()
        }
    }

    /// Names the console of the command that is about to run, and forgets an earlier Ctrl-C.
    pub fn set_observer(&self, observer: Option<Rc<dyn Observer>>) {
        *self.observer.borrow_mut() = observer;
        self.cancelled.set(self.lost.get().is_some());
    }

    /// Fails once the user has pressed Ctrl-C, or the target is lost. Costs one reading of the clock.
    pub fn check_cancelled(&self) -> Result<(), Fault> {
        if let Some(observer) = self.due(&self.polled) {
            self.check_still_stopped()?;
            if observer.cancelled() {
                self.cancelled.set(true);
            }
        }
        self.check_not_interrupted()
    }

    /// Fails if a live process has died, or has run on before it was told to.
    pub fn check_still_stopped(&self) -> Result<(), Fault> {
        if self.resumed.get() {
            return Ok(());
        }
        (self.space.target.check_still_stopped()).map_err(|fault| self.cancel(fault))
    }

    /// Makes the command's later checks fail too, in case the caller overlooks this fault.
    fn cancel(&self, fault: Fault) -> Fault {
        self.cancelled.set(true);
        if let Some(cause) = fault.cause_of_loss() {
            self.lost.get_or_init(|| fault.clone());
            if let Some(observer) = self.observer.borrow().clone() {
                observer.target_lost(cause);
            }
        }
        fault
    }

    /// Fails if an earlier read or poll met Ctrl-C or lost the target. It doesn't ask the console, and so costs nothing.
    #[inline]
    pub fn check_not_interrupted(&self) -> Result<(), Fault> {
        if self.cancelled.get() {
            Err(self.lost.get().cloned().unwrap_or_else(Fault::cancelled))
        } else {
            Ok(())
        }
    }

    /// Tells the console how far long work has come. Costs one reading of the clock.
    pub fn progress(&self, what: &'static str, done: u64, total: u64) {
        if let Some(observer) = self.due(&self.reported) {
            observer.progress(what, done, total);
        }
    }

    /// The observer, if it is time to call it again.
    fn due(&self, last: &Cell<Instant>) -> Option<Rc<dyn Observer>> {
        let now = Instant::now();
        if now - last.get() < POLL_INTERVAL {
            return None;
        }
        last.set(now);
        self.observer.borrow().clone()
    }

    /// Whether the target runs. Each page is then as it was when first read since the last [`Memory::refresh`], so a
    /// pointer may lead into a page that is older than itself.
    pub fn is_running(&self) -> bool {
        self.space.target.is_running()
    }

    /// Forgets what has been read of a target that runs.
    pub fn refresh(&self) {
        if self.is_running() {
            self.empty_windows();
            let blocks = self.blocks.get().into_iter().flatten();
            blocks.for_each(|block| block.borrow_mut().valid = 0);
        }
    }

    /// Makes every later read fault, because the target is running again.
    pub(crate) fn close(&self) {
        self.resumed.set(true);
        self.empty_windows();
    }

    fn empty_windows(&self) {
        self.windows
            .iter()
            .for_each(|window| window.set(Window::EMPTY));
    }

    pub(crate) fn swap_recorder(&self, recorder: Option<Recorder>) -> Option<Recorder> {
        self.empty_windows();
        self.recorder.replace(recorder)
    }

    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        self.recorder.borrow().is_some()
    }

    /// Tells the recorder, if there is one.
    #[inline]
    pub(crate) fn record<T>(&self, tell: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        self.recorder.borrow_mut().as_mut().map(tell)
    }

    #[inline(always)]
    fn lookup(&self, address: Address) -> (*const u8, u64) {
        self.lookups.set(self.lookups.get().wrapping_add(1));
        self.windows[slot(address)].get().at(address)
    }

    fn count(&self, change: impl FnOnce(&mut Stats)) {
        let mut stats = self.stats.get();
        change(&mut stats);
        self.stats.set(stats);
    }

    #[cold]
    #[inline(never)]
    fn read_missed(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), Fault> {
        if self.resumed.get() {
            return Err(Fault {
                detail: Some("the process has resumed".into()),
                ..Fault::unmapped(address)
            });
        }
        if buffer.len() as u64 >= BLOCK {
            self.check_cancelled()?;
            if self.fetch(address, buffer)? {
                self.record(|it| it.add(address, buffer.len()));
                return Ok(());
            }
        }
        while !buffer.is_empty() {
            let (mut data, mut available) = self.windows[slot(address)].get().at(address);
            if available == 0 {
                (data, available) = self.load(address)?.at(address);
            }
            let (head, rest) = buffer.split_at_mut(available.min(buffer.len() as u64) as usize);
            if head.is_empty() {
                return Err(Fault::unmapped(address));
            }
            // SAFETY: as in `read`.
            unsafe { ptr::copy_nonoverlapping(data, head.as_mut_ptr(), head.len()) };
            self.record(|recorder| {
                recorder.add(address, head.len());
                self.windows[slot(address)].set(Window::EMPTY);
            });
            address += head.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// One request to the target; `false` if some of the range is unreadable.
    fn fetch(&self, address: Address, buffer: &mut [u8]) -> Result<bool, Fault> {
        self.count(|stats| stats.reads += 1);
        match self.space.target.read(address, buffer) {
            Ok(()) => {
                self.count(|stats| stats.bytes_read += buffer.len() as u64);
                Ok(true)
            }
            Err(fault) if fault.is_cancelled() => Err(self.cancel(fault)),
            Err(fault) if self.has_died_under(fault.address) => Err(self.cancel(Fault::died())),
            Err(_) => Ok(false),
        }
    }

    /// A debugger reports the memory of a process that was killed as unmapped.
    fn has_died_under(&self, address: Address) -> bool {
        let was_readable = self.space.mapping_at(address).is_some_and(|it| it.readable);
        matches!(self.space.target.origin(), Origin::Local { pid } if was_readable && procfs::has_no_memory(pid))
    }

    /// Installs a window over `address`.
    fn load(&self, address: Address) -> Result<Window, Fault> {
        let entry = &self.windows[slot(address)];
        // Emptied first, because the buffer that it points into may be about to change.
        let displaced = entry.replace(Window::EMPTY).len > 0;
        self.count(|stats| stats.misses += 1);
        let window = match self.space.mapped(address)? {
            // The target and the files keep these bytes in place for as long as `self.space` lives.
            Some((start, bytes)) => {
                self.count(|stats| {
                    stats.collisions += u64::from(displaced);
                    stats.bytes_read += BLOCK.min(bytes.len() as u64);
                });
                Window {
                    start: start.0,
                    len: bytes.len() as u64,
                    data: bytes.as_ptr(),
                }
            }
            None => self.copy_pages(address)?,
        };
        entry.set(window);
        Ok(window)
    }

    fn copy_pages(&self, address: Address) -> Result<Window, Fault> {
        let blocks = self
            .blocks
            .get_or_init(|| (0..SLOTS).map(|_| RefCell::default()).collect());
        let block = &mut *blocks[slot(address)].borrow_mut();
        let start = address.align_down(BLOCK);
        if block.start != start {
            self.count(|stats| stats.collisions += u64::from(block.valid != 0));
            (block.start, block.valid) = (start, 0);
        }
        let page = ((address - start) / PAGE) as u32;
        if block.valid >> page & 1 == 0 {
            self.check_cancelled()?;
            if block.bytes.is_empty() {
                block.bytes = vec![0; BLOCK as usize];
            }
            // A first touch takes one page, so that scattered reads stay cheap; a second takes the rest of the block.
            // Never the pages below: under a stack pointer, reading would map pages that the thread has not touched.
            let limit = match self.space.mapping_at(address) {
                // The kernel leaves a gap of random size between this stack's frames and the program's arguments.
                Some(mapping) if mapping.is_primordial_stack() => u64::from(page + 1) * PAGE,
                Some(mapping) => BLOCK.min(mapping.end - start),
                None => BLOCK,
            };
            let ahead =
                (page + (block.valid >> page).trailing_zeros()).min(limit.div_ceil(PAGE) as u32);
            let mut end = if block.valid == 0 { page + 1 } else { ahead };
            let offset = |page: u32| page as usize * PAGE as usize;
            while !self.fetch(
                address.align_down(PAGE),
                &mut block.bytes[offset(page)..offset(end)],
            )? {
                if end == page + 1 {
                    return Err(Fault::unmapped(address));
                }
                end = page + 1;
            }
            block.valid |= (1 << end) - (1 << page);
        }
        let first = page + 1 - (block.valid << (31 - page)).leading_ones();
        let end = PAGES.min(page + (block.valid >> page).trailing_ones());
        let offset = u64::from(first) * PAGE;
        Ok(Window {
            start: start.0 + offset,
            len: u64::from(end - first) * PAGE,
            data: block.bytes[offset as usize..].as_ptr(),
        })
    }
}
