//! What a user should know beside an answer.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::{Result, limits};

/// Whether a warning makes the answer partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// The answer is whole.
    Note,
    /// Something is missing from the answer.
    Gap,
}

/// Which answers a warning concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Every one.
    General,
    /// Only a listing that would show threads that were never started or have ended.
    Unstarted,
}

/// One warning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    /// How much it matters.
    pub severity: Severity,
    /// To which answers.
    pub topic: Topic,
    /// What happened, and what to do about it.
    pub message: String,
}

/// The warnings past the limit that are counted. Beyond these the count stops.
const MOST_COUNTED: usize = 100_000;

/// A bounded list of distinct warnings.
#[derive(Clone, Debug, Default)]
pub struct Warnings(RefCell<List>);

#[derive(Clone, Debug, Default)]
struct List {
    kept: Vec<Warning>,
    /// The hashes of those that didn't fit, so that each counts once however often lists are merged.
    dropped: FxHashSet<u64>,
    worst_dropped: Option<Severity>,
}

impl Warnings {
    /// Adds a [`Severity::Note`].
    pub fn note(&self, message: impl Into<String>) {
        self.note_about(Topic::General, message);
    }

    /// Adds a [`Severity::Note`] that concerns only some answers.
    pub fn note_about(&self, topic: Topic, message: impl Into<String>) {
        self.push(Warning {
            severity: Severity::Note,
            topic,
            message: message.into(),
        });
    }

    /// Adds a [`Severity::Gap`].
    pub fn gap(&self, message: impl Into<String>) {
        self.push(Warning {
            severity: Severity::Gap,
            topic: Topic::General,
            message: message.into(),
        });
    }

    /// Turns a failure into a gap that says what is `missing` because of it. Cancellation stays an error.
    pub fn survive<T>(&self, missing: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !error.is_cancelled() => {
                self.gap(format!("{missing}: {error}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Adds a warning, unless it is there already.
    pub fn push(&self, warning: Warning) {
        let mut list = self.0.borrow_mut();
        if list.kept.contains(&warning) {
            return;
        }
        if list.kept.len() < limits::WARNINGS {
            return list.kept.push(warning);
        }
        list.worst_dropped = list.worst_dropped.max(Some(warning.severity));
        if list.dropped.len() < MOST_COUNTED {
            list.dropped.insert(FxBuildHasher.hash_one(&warning));
        }
    }

    /// Adds all of another list's.
    pub fn absorb(&self, other: &Self) {
        let other = other.0.borrow();
        other.kept.iter().for_each(|it| self.push(it.clone()));
        let mut list = self.0.borrow_mut();
        list.dropped.extend(&other.dropped);
        list.worst_dropped = list.worst_dropped.max(other.worst_dropped);
    }

    /// Removes and returns the warnings so far.
    pub fn take(&self) -> Self {
        Self(self.0.take().into())
    }

    /// Runs `work`, and returns the warnings that it gives in place of keeping them. Whoever caches a result keeps its
    /// warnings with it.
    pub fn capture<T>(&self, work: impl FnOnce() -> T) -> (T, Self) {
        let earlier = self.0.take();
        let result = work();
        (result, Self(self.0.replace(earlier).into()))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.borrow().kept.is_empty()
    }

    /// Whether something is missing from the answer.
    pub fn has_gaps(&self) -> bool {
        let list = self.0.borrow();
        list.worst_dropped == Some(Severity::Gap)
            || list.kept.iter().any(|it| it.severity == Severity::Gap)
    }

    /// The warnings in the order in which they came, and last a count of those that didn't fit.
    pub fn list(&self) -> Vec<Warning> {
        let list = self.0.borrow();
        let rest = list.worst_dropped.map(|severity| Warning {
            severity,
            topic: Topic::General,
            message: match list.dropped.len() {
                count @ MOST_COUNTED.. => format!("at least {count} more warnings are not shown"),
                count => format!("{count} more warnings are not shown"),
            },
        });
        list.kept.iter().cloned().chain(rest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_past_the_limit_still_makes_the_answer_partial() {
        let warnings = Warnings::default();
        (0..2 * limits::WARNINGS).for_each(|n| warnings.note((n % limits::WARNINGS).to_string()));
        assert!(!warnings.has_gaps());
        warnings.gap("lost");
        let all = warnings.list();
        assert_eq!(all.len(), limits::WARNINGS + 1);
        assert_eq!(all.last().map(|it| it.severity), Some(Severity::Gap));
        assert!(warnings.has_gaps());
    }

    #[test]
    fn the_count_of_dropped_warnings_survives_being_passed_on() {
        let (session, command) = (Warnings::default(), Warnings::default());
        let ((), listing) = session
            .capture(|| (0..limits::WARNINGS + 500).for_each(|n| session.gap(n.to_string())));
        assert!(session.is_empty());
        for _ in 0..2 {
            session.absorb(&listing);
            command.absorb(&session.take());
        }
        assert_eq!(
            command.list().pop().unwrap().message,
            "500 more warnings are not shown"
        );
    }
}
