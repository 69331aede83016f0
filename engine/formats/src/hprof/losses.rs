//! What a heap dump lacks, counted, since one damaged region can cost a million objects.

use jweft_model::{Error, Warnings};

use crate::hprof::error::Result;
use jweft_model::text::Plural;

/// How often one kind of thing failed, and why it first did.
#[derive(Default)]
pub struct Losses {
    count: usize,
    first: Option<Error>,
}

impl Losses {
    pub fn survive<T>(&mut self, read: jweft_model::Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if !error.is_cancelled() => {
                self.count += 1;
                self.first.get_or_insert(error);
                Ok(None)
            }
            read => Ok(Some(read?)),
        }
    }

    /// Makes one gap of them all, as in "2 values written as zero".
    pub fn report(self, noun: &str, fate: &str, warnings: &Warnings) {
        if let Some(first) = self.first {
            warnings.gap(format!(
                "{} {fate}; the first: {first}",
                Plural(self.count, noun)
            ));
        }
    }
}
