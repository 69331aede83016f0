//! Opened objects as text and as records, for `jprint` and `jobject`.

mod records;
mod text;

use jweft_session::View;

pub use records::print_records;
pub use text::print;

/// The lines of members after which text opens no more objects.
const MOST_LINES: usize = 200;

#[derive(clap::Args)]
#[group(skip)]
pub struct ViewArgs {
    /// Levels of fields or elements to show, up to 100
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=100))]
    depth: u32,
    /// Elements to show of each array or collection, up to 1,000,000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    limit: u32,
    /// Show the fields of collections, strings and exceptions in place of their contents
    #[arg(long)]
    raw: bool,
    /// Open every object down to --depth, however many lines that takes
    #[arg(long)]
    pub all: bool,
}

impl ViewArgs {
    pub fn view(&self, json: bool) -> View {
        View {
            depth: self.depth,
            length: self.limit,
            raw: self.raw,
            most_members: if self.all || json {
                usize::MAX
            } else {
                MOST_LINES
            },
        }
    }
}
