//! How a command ends.

use std::io;
use std::ops::Range;

use jweft_analysis::FilterError;
use jweft_formats::hprof::HprofError;
use jweft_model::Cause;
use jweft_model::text::Safe;
use jweft_target::Fault;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// How much of an answer there was. The values are the exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// All of it.
    Complete = 0,
    /// None.
    NoAnswer = 1,
    /// None, because the command was wrong.
    Usage = 2,
    /// Some, and a warning has named what is missing.
    Partial = 3,
    /// All or some, and it has the finding that `--fail-on` names.
    Hung = 4,
}

/// Why a command gave no answer. Its text is safe to show on a terminal.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The grammar refused the words.
    #[error("{0}")]
    Grammar(String),
    /// The words parse, and ask for something that can't be meant.
    #[error("{}", Safe(.0))]
    Usage(String),
    /// The target or the system failed.
    #[error("{}", Safe(.0))]
    NoAnswer(String),
    /// A Java expression is wrong, or has no value.
    #[error("{}{}", Safe(.message), point_at(.expression, .place))]
    Expression {
        /// Why.
        message: String,
        /// As it was typed.
        expression: String,
        /// The bytes of it that are concerned.
        place: Range<usize>,
        /// Whether it is wrong in any target.
        status: Status,
    },
    /// The user pressed Ctrl-C.
    #[error("interrupted")]
    Cancelled,
    /// The answer could not be written.
    #[error("cannot write the answer: {0}")]
    Write(#[from] io::Error),
}

/// Two more lines: the expression, and marks beneath its bytes at `place`.
fn point_at(expression: &str, place: &Range<usize>) -> String {
    let width = |bytes: Range<usize>| {
        let text = expression.get(bytes).unwrap_or_default();
        Safe(text).to_string().chars().count()
    };
    let (gap, marks) = (
        " ".repeat(width(0..place.start)),
        "^".repeat(width(place.clone()).max(1)),
    );
    format!("\n  {}\n  {gap}{marks}", Safe(expression))
}

impl Failure {
    /// The exit status for it.
    pub fn status(&self) -> Status {
        match self {
            Self::Grammar(_) | Self::Usage(_) => Status::Usage,
            Self::Expression { status, .. } => *status,
            _ => Status::NoAnswer,
        }
    }
}

impl From<jweft_model::Error> for Failure {
    fn from(error: jweft_model::Error) -> Self {
        match error.cause() {
            Cause::Fault(fault) if fault.is_cancelled() && fault.cause_of_loss().is_none() => {
                Self::Cancelled
            }
            _ => Self::NoAnswer(error.to_string()),
        }
    }
}

impl From<FilterError> for Failure {
    fn from(error: FilterError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<HprofError> for Failure {
    fn from(error: HprofError) -> Self {
        match error {
            HprofError::Read(error) => error.into(),
            HprofError::Write(error) => error.into(),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        jweft_model::Error::from(fault).into()
    }
}

impl From<std::fmt::Error> for Failure {
    fn from(error: std::fmt::Error) -> Self {
        Self::Write(io::Error::other(error))
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Write(error.into())
    }
}
