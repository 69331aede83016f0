//! One line on the terminal that says how far long work has come.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Work that ends sooner than this shows no line.
const DELAY: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(100);
const ERASE: &str = "\r\x1b[K";

/// The progress line of one command. It is erased when dropped.
pub struct Progress {
    /// When to draw next; never, without a terminal.
    due: Cell<Option<Instant>>,
    drawn: Cell<bool>,
}

impl Progress {
    /// A line on standard error, if it is `wanted` and that is a terminal that can erase one.
    pub fn new(wanted: bool) -> Self {
        let capable = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        Self {
            due: Cell::new((wanted && capable).then(|| Instant::now() + DELAY)),
            drawn: Cell::new(false),
        }
    }

    /// Shows that `done` of `total` units of `what` are finished. A `total` of zero is unknown.
    pub fn show(&self, what: &str, done: u64, total: u64) {
        let now = Instant::now();
        if self.due.get().is_some_and(|due| due <= now) && takes_output() {
            self.due.set(Some(now + REFRESH));
            self.drawn.set(true);
            draw(&match done.saturating_mul(100).checked_div(total) {
                Some(percent) => format!("{ERASE}{what}: {}%", percent.min(100)),
                None => format!("{ERASE}{what}: {done}"),
            });
        }
    }

    /// Erases the line, to make way for other output.
    pub fn erase(&self) {
        if self.drawn.take() {
            draw(ERASE);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}

/// A write to a terminal that Ctrl-S has paused would block, while a live JVM stands still.
fn takes_output() -> bool {
    let stderr = io::stderr();
    let mut watched = [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)];
    poll(&mut watched, PollTimeout::ZERO) == Ok(1)
}

/// The answer doesn't depend on the line, so a failure to draw it is no error.
fn draw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
