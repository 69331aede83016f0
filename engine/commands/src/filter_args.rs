//! The words that say which threads a command is about.

use jweft_analysis::Criteria;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Platform threads too, carriers included
    #[arg(long, global = true, help_heading = "Threads")]
    platform: bool,
    /// Ended threads that are still in the heap too (implies --scan)
    #[arg(long, global = true, help_heading = "Threads")]
    terminated: bool,
    /// Search the whole heap, which also finds threads not yet started
    #[arg(long, global = true, help_heading = "Threads")]
    scan: bool,
    /// Tasks in place of threads: coroutines, chains of futures and bare continuations
    #[arg(long = "async", global = true, conflicts_with_all = ["platform", "id", "about", "pinned"], help_heading = "Threads")]
    tasks: bool,
    /// Show and match the frames that the JVM hides too
    #[arg(long, global = true, help_heading = "Threads")]
    hidden: bool,
    /// Only threads whose name matches
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    name: Vec<String>,
    /// Only threads with a frame that matches, as in 'Pool\.take'
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    frame: Vec<String>,
    /// Only threads with no frame that matches
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    without: Vec<String>,
    /// Only threads in one of these states: Java's, as in BLOCKED, or the VM's, as in PARKED
    #[arg(
        long,
        global = true,
        value_name = "S",
        value_delimiter = ',',
        help_heading = "Filters"
    )]
    state: Vec<String>,
    /// Only threads with one of these Java ids
    #[arg(long, global = true, value_name = "N", value_delimiter = ',', value_parser = parse_id, help_heading = "Filters")]
    id: Vec<i64>,
    /// Only threads on one of these OS threads, as `top -H` numbers them (implies --platform)
    #[arg(long, global = true, value_name = "N", value_delimiter = ',', value_parser = parse_tid, help_heading = "Filters")]
    tid: Vec<u32>,
    /// Only threads whose context or peer matches, as in trace-42 (implies --platform)
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    about: Vec<String>,
    /// Only mounted virtual threads and, with --platform, their carriers
    #[arg(long, global = true, help_heading = "Filters")]
    mounted: bool,
    /// Only virtual threads that can't leave their carrier
    #[arg(long, global = true, help_heading = "Filters")]
    pinned: bool,
}

impl Args {
    pub fn criteria(&self) -> Criteria {
        Criteria {
            platform: self.platform,
            terminated: self.terminated,
            scan: self.scan,
            hidden: self.hidden,
            tasks: self.tasks,
            name: self.name.clone(),
            frame: self.frame.clone(),
            without: self.without.clone(),
            state: self.state.clone(),
            id: self.id.clone(),
            tid: self.tid.clone(),
            about: self.about.clone(),
            mounted: self.mounted,
            pinned: self.pinned,
        }
    }
}

/// An OS thread's id in decimal or, as older thread dumps have it, in hexadecimal.
fn parse_tid(text: &str) -> Result<u32, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let parsed = text
        .strip_prefix("0x")
        .map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16));
    parsed.map_err(|_| "an OS thread's id is a whole number, as in 4243 or 0x1093")
}

/// A Java thread id, with or without the `#` that listings put before it.
pub fn parse_id(text: &str) -> Result<i64, &'static str> {
    text.trim()
        .trim_start_matches('#')
        .parse()
        .map_err(|_| "a thread id is a whole number, as in 31")
}
