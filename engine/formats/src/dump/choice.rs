//! Picks one of the dumps in a file. The others are dropped as they come.

use jweft_model::text::Plural;

use super::builder::Builder;

#[derive(Default)]
pub struct Choice {
    /// Counted from one. By default, the last.
    wanted: Option<usize>,
    count: usize,
    chosen: Option<Builder>,
}

impl Choice {
    pub fn new(wanted: Option<usize>) -> Self {
        Self {
            wanted,
            ..Self::default()
        }
    }

    pub fn offer(&mut self, dump: Builder) {
        self.count += 1;
        if self.wanted.is_none_or(|wanted| wanted == self.count) {
            self.chosen = Some(dump);
        }
    }

    /// The dump that was asked for. `none` says why, if the file has none at all.
    pub fn finish(self, none: String) -> Result<Builder, String> {
        let dumps = Plural(self.count, "thread dump");
        let builder = self.chosen.ok_or_else(|| match self.count {
            0 => none,
            _ => format!("has only {dumps}"),
        })?;
        if self.count > 1 && self.wanted.is_none() {
            builder.warnings.note(format!(
                "the file has {dumps}, and this is the last; --nth N reads another"
            ));
        }
        Ok(builder)
    }
}
