//! The tracer's own side: it stops the process, answers the reader, and lets go when the reader ends or stalls.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::socket::{self, MsgFlags};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use super::refusal::Refusal;
use super::tracees::{RegisterValues, Stopped, Tracees};
use crate::{Fault, procfs};

/// How often the tracer looks at a reader that is silent.
const TICK: Duration = Duration::from_millis(50);
/// A tracer process that is itself stopped or stuck for this long is killed.
const STALL_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The reader is still at work. There is no reply.
    KeepAlive,
    Registers,
    Interrupt(u32),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Stopped(Stopped),
    Refused(Refusal),
    Registers(Vec<(u32, RegisterValues)>),
    /// The tracer's last word, with the cause for the user.
    LettingGo(String),
}

/// Sends one line of JSON, without `SIGPIPE` if the other side is gone.
pub(super) fn send(to: &UnixStream, message: &impl Serialize, flags: MsgFlags) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut rest = &line[..];
    while !rest.is_empty() {
        rest = &rest[socket::send(to.as_raw_fd(), rest, flags | MsgFlags::MSG_NOSIGNAL)?..];
    }
    Ok(())
}

/// The tracer's whole life. `parent` is the reader's process, if the tracer has one of its own.
pub(super) fn run(socket: &UnixStream, pid: u32, max_idle: Duration, parent: Option<u32>) {
    let mut tracees = Tracees::new(pid);
    let last_word = serve(socket, &mut tracees, max_idle, parent)
        .unwrap_or_else(|error| Reply::LettingGo(format!("jweft's tracer failed: {error}")));
    // A reader that is gone needs no word.
    let _ = send(socket, &last_word, MsgFlags::MSG_DONTWAIT);
    // The reader must be able to see the end before any thread runs.
    let _ = socket.shutdown(Shutdown::Both);
    tracees.release();
}

fn serve(
    socket: &UnixStream,
    tracees: &mut Tracees,
    max_idle: Duration,
    parent: Option<u32>,
) -> io::Result<Reply> {
    socket.set_read_timeout(Some(TICK))?;
    socket.set_write_timeout(Some(STALL_LIMIT / 2))?;
    let mut watchdog = parent.map(|_| kill_timer()).transpose()?;
    let mut postpone_kill = || {
        let expiration = Expiration::OneShot(STALL_LIMIT.into());
        (watchdog.iter_mut()).try_for_each(|it| it.set(expiration, TimerSetTimeFlags::empty()))
    };
    let reply = |reply| send(socket, &reply, MsgFlags::empty());

    postpone_kill()?;
    match tracees.stop() {
        Ok(stopped) => reply(Reply::Stopped(stopped))?,
        Err(refusal) => return Ok(Reply::Refused(refusal)),
    }
    let (mut requests, mut line, mut heard) =
        (BufReader::new(socket), String::new(), Instant::now());
    let cause = loop {
        postpone_kill()?;
        match requests.read_line(&mut line) {
            Ok(0) => break "the process has resumed".to_owned(),
            Ok(_) => {
                match serde_json::from_str(&std::mem::take(&mut line))? {
                    Request::KeepAlive => {}
                    Request::Registers => reply(Reply::Registers(tracees.registers()))?,
                    Request::Interrupt(tid) => {
                        let registers = tracees.interrupt(tid).map(|values| (tid, values));
                        reply(Reply::Registers(registers.into_iter().collect()))?;
                    }
                }
                heard = Instant::now();
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            Err(_) if tracees.have_died() => break Fault::died().to_string(),
            // A child that the reader forked may keep the socket open after the reader's death.
            Err(_) if parent.is_some_and(|it| it != parent_id() || procfs::is_suspended(it)) => {
                break let_go("jweft was suspended");
            }
            Err(_) if heard.elapsed() > max_idle => {
                break let_go(&format!("nothing was read for {max_idle:?}"));
            }
            Err(_) => {}
        }
    };
    Ok(Reply::LettingGo(cause))
}

pub(super) fn let_go(cause: &str) -> String {
    format!("{cause}, so the JVM was left to run on before the answer was complete. Try again")
}

/// Only `SIGKILL` ends a process that is stopped.
fn kill_timer() -> nix::Result<Timer> {
    let kill = SigevNotify::SigevSignal {
        signal: Signal::SIGKILL,
        si_value: 0,
    };
    Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(kill))
}
