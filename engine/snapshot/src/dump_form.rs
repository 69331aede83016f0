//! How the JDK's own thread dumps differ from release to release.

use crate::{Fact, Source};

/// The form of one release's `jcmd Thread.dump_to_file`.
#[derive(Clone, Copy, Debug)]
pub struct DumpForm {
    /// It has states, locks and carriers.
    pub has_locks: bool,
    /// It names the thread that owns a park blocker.
    pub names_owners: bool,
    /// Its JSON says `"formatVersion": 2`, and has numbers where older ones have strings of digits.
    pub is_numeric: bool,
    /// It doesn't list a monitor as held while `Object.wait` has given it up.
    pub omits_released: bool,
}

impl Source {
    /// The form in which this source's threads are exported: a JVM's own, or the one that keeps all of a dump.
    pub fn dump_form(&self) -> DumpForm {
        let since = |first| self.release.is_some_and(|release| release >= first);
        let is_dump = !self.tells(Fact::Addresses);
        DumpForm {
            has_locks: if is_dump {
                self.tells(Fact::States)
            } else {
                since(25)
            },
            names_owners: since(26),
            is_numeric: since(27),
            omits_released: since(28),
        }
    }
}
