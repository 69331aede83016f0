//! What a user should know beside an answer.

use std::cell::{Cell, RefCell};

use crate::{Result, limits};

/// Whether a warning makes the answer partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The answer is whole.
    Note,
    /// Something is missing from the answer.
    Gap,
}

/// One warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// How much it matters.
    pub severity: Severity,
    /// What happened, and what to do about it.
    pub message: String,
}

/// A bounded list of distinct warnings.
#[derive(Default)]
pub struct Warnings {
    kept: RefCell<Vec<Warning>>,
    /// How many didn't fit, and the worst of them.
    dropped: Cell<Option<(usize, Severity)>>,
}

impl Warnings {
    /// Adds a [`Severity::Note`].
    pub fn note(&self, message: impl Into<String>) {
        self.push(Warning {
            severity: Severity::Note,
            message: message.into(),
        });
    }

    /// Adds a [`Severity::Gap`].
    pub fn gap(&self, message: impl Into<String>) {
        self.push(Warning {
            severity: Severity::Gap,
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
        let mut kept = self.kept.borrow_mut();
        if kept.contains(&warning) {
            return;
        }
        if kept.len() < limits::WARNINGS {
            kept.push(warning);
        } else {
            let (count, worst) = self.dropped.get().unwrap_or((0, Severity::Note));
            self.dropped
                .set(Some((count + 1, worst.max(warning.severity))));
        }
    }

    /// Removes and returns the warnings so far. Whoever caches a result keeps its warnings with it.
    pub fn take(&self) -> Vec<Warning> {
        let mut all = self.kept.take();
        if let Some((count, severity)) = self.dropped.take() {
            all.push(Warning {
                severity,
                message: format!("{count} more warnings are not shown"),
            });
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_past_the_limit_still_makes_the_answer_partial() {
        let warnings = Warnings::default();
        (0..2 * limits::WARNINGS).for_each(|n| warnings.note((n % limits::WARNINGS).to_string()));
        warnings.gap("lost");
        let all = warnings.take();
        assert_eq!(all.len(), limits::WARNINGS + 1);
        assert_eq!(
            all.last().map(|warning| warning.severity),
            Some(Severity::Gap)
        );
    }
}
