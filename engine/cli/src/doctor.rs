//! `jweft doctor`: whether this machine is ready for the next incident.

use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use crate::debugger::Debugger;

/// What a debugger's Python prints once the plugin has registered its commands.
const PROBE: &str = "import sys; sys.modules['jweft']._host.require(); \
    print('jweft loaded in Python %d.%d' % sys.version_info[:2])";
const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Ok,
    /// Something that only some uses of jweft need is missing.
    Note,
    /// Something is broken.
    Problem,
}

/// The outcome of one check. Unless all is well, the text ends with the cure.
#[derive(Debug)]
pub(crate) struct Check {
    subject: &'static str,
    verdict: Verdict,
    text: String,
}

impl Check {
    fn new(subject: &'static str, (verdict, text): (Verdict, impl Into<String>)) -> Self {
        Self {
            subject,
            verdict,
            text: text.into(),
        }
    }

    pub(crate) fn is_problem(&self) -> bool {
        self.verdict == Verdict::Problem
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "problem",
        };
        write!(f, "{verdict:<8} {:<12} {}", self.subject, self.text)
    }
}

/// Runs every check. `loader` is the plugin's, or the reason that there is none.
pub(crate) fn checks(loader: Result<&Path, String>) -> Vec<Check> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let mut checks = match loader {
        Ok(loader) => Debugger::ALL
            .map(|it| Check::new(it.name(), debugger(it, loader)))
            .into(),
        Err(reason) => vec![Check::new("debuggers", (Verdict::Note, reason))],
    };
    checks.extend([
        Check::new(
            "ptrace",
            ptrace(
                &read("/proc/sys/kernel/yama/ptrace_scope"),
                &read("/proc/self/status"),
            ),
        ),
        Check::new("core size", core_size(&read("/proc/self/limits"))),
        Check::new(
            "core place",
            core_place(&read("/proc/sys/kernel/core_pattern")),
        ),
        Check::new(
            "core filter",
            core_filter(&read("/proc/self/coredump_filter")),
        ),
    ]);
    checks
}

/// Why a debugger that is installed can't load the plugin, with the cure.
pub(crate) fn loading_problem(it: Debugger, loader: &Path) -> Option<String> {
    let (verdict, text) = debugger(it, loader);
    (verdict == Verdict::Problem).then_some(text)
}

/// Starts the debugger for real, since only its own Python can show that it loads the engine.
fn debugger(debugger: Debugger, loader: &Path) -> (Verdict, String) {
    let (options, python, cure) = match debugger {
        Debugger::Gdb => (
            ["-nx", "-batch", "-ex"],
            "python",
            "Install gdb 13 or later (not gdb-minimal)",
        ),
        Debugger::Lldb => (
            ["-x", "-b", "-o"],
            "script",
            "Install lldb 19 or later with python3-lldb",
        ),
    };
    let mut command = match debugger.with_plugin(loader) {
        Ok(command) => command,
        Err(message) => return (Verdict::Problem, message),
    };
    let output = match command
        .args(options)
        .arg(format!("{python} {PROBE}"))
        .stdin(Stdio::null())
        .output()
    {
        Ok(output) => output,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return (Verdict::Note, debugger.explain(&error));
        }
        Err(error) => return (Verdict::Problem, debugger.explain(&error)),
    };
    let program = debugger.program();
    let program = program.display();
    let (printed, errors) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    if let Some(python) = printed
        .lines()
        .find_map(|line| line.strip_prefix("jweft loaded in "))
    {
        return (
            Verdict::Ok,
            format!("{program} loads the plugin, with {python}"),
        );
    }
    // A traceback's frames are indented, and its cause is not.
    let cause = errors
        .lines()
        .find(|line| !line.starts_with(' ') && !line.contains("Traceback"));
    let cause = cause.unwrap_or("it gave no reason").trim_end_matches('.');
    (
        Verdict::Problem,
        format!("{program} cannot load the plugin: {cause}. {cure}, built for Python 3.9 or later"),
    )
}

fn ptrace(scope: &str, status: &str) -> (Verdict, &'static str) {
    let capabilities = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let capabilities = capabilities.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    match (
        scope.trim(),
        capabilities.is_some_and(|mask| mask & CAP_SYS_PTRACE != 0),
    ) {
        ("3", _) => (
            Verdict::Problem,
            "kernel.yama.ptrace_scope is 3, which forbids attaching until a reboot. Use core files",
        ),
        (_, true) => (Verdict::Ok, "you can attach to any process"),
        ("1" | "2", false) => (
            Verdict::Note,
            "kernel.yama.ptrace_scope keeps you from attaching. Run as root (in a container, with the \
             SYS_PTRACE capability), or: sysctl kernel.yama.ptrace_scope=0",
        ),
        _ => (Verdict::Ok, "you can attach to your own processes"),
    }
}

fn core_size(limits: &str) -> (Verdict, String) {
    const CURE: &str =
        "Before starting the JVM: ulimit -c unlimited (under systemd, LimitCORE=infinity)";
    let limit = limits.lines().find_map(|line| {
        line.strip_prefix("Max core file size")?
            .split_whitespace()
            .next()
    });
    match limit {
        Some("unlimited") => (Verdict::Ok, "unlimited".to_owned()),
        Some("0") => (
            Verdict::Note,
            format!("a JVM started from this shell leaves no core. {CURE}"),
        ),
        Some(bytes) => (
            Verdict::Note,
            format!("cores are cut short at {bytes} bytes. {CURE}"),
        ),
        None => (
            Verdict::Note,
            format!("cannot read /proc/self/limits. {CURE}"),
        ),
    }
}

fn core_place(pattern: &str) -> (Verdict, String) {
    const CURE: &str = "To get plain files: sysctl kernel.core_pattern=core";
    let pattern = pattern.trim();
    match pattern.strip_prefix(['|', '@']) {
        Some(handler) if handler.contains("systemd") => (
            Verdict::Ok,
            "systemd-coredump keeps cores, up to its ProcessSizeMax; `coredumpctl info` names the file".to_owned(),
        ),
        Some(handler) => {
            let handler = handler.split_whitespace().next().unwrap_or_default();
            (Verdict::Note, format!("cores go to {handler}, which may drop them. {CURE}"))
        }
        None if pattern.is_empty() => (Verdict::Note, format!("kernel.core_pattern is empty. {CURE}")),
        None if pattern.starts_with('/') => (Verdict::Ok, format!("cores are written to {pattern}")),
        None => (Verdict::Ok, format!("cores are written to {pattern} in the JVM's working directory")),
    }
}

fn core_filter(filter: &str) -> (Verdict, String) {
    // Anonymous memory (private, shared, and both in huge pages) holds the heap; ELF headers hold the build ids.
    const NEEDED: u32 = 0x73;
    const DEFAULT: u32 = 0x33;
    match u32::from_str_radix(filter.trim(), 16).unwrap_or_default() {
        mask if mask & DEFAULT == DEFAULT => (
            Verdict::Ok,
            format!("{mask:#x} keeps the heap and the build ids"),
        ),
        mask => (
            Verdict::Note,
            format!(
                "{mask:#x} may leave out the heap or the build ids. Before starting the JVM: \
                 echo {:#x} > /proc/self/coredump_filter",
                mask | NEEDED
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_stops_only_those_without_the_capability_until_its_last_level() {
        let (root, user) = ("CapEff:\t000001ffffffffff\n", "CapEff:\t0000000000000000\n");
        assert_eq!(ptrace("", user).0, Verdict::Ok);
        assert_eq!(ptrace("1\n", user).0, Verdict::Note);
        assert_eq!(ptrace("2\n", root).0, Verdict::Ok);
        assert_eq!(ptrace("3\n", root).0, Verdict::Problem);
    }

    #[test]
    fn a_handler_other_than_systemd_is_named() {
        let (verdict, text) = core_place("|/usr/share/apport/apport -p%p\n");
        assert_eq!(verdict, Verdict::Note);
        assert!(
            text.starts_with("cores go to /usr/share/apport/apport,"),
            "{text}"
        );
    }

    #[test]
    fn the_cure_for_a_narrow_filter_keeps_what_it_had() {
        assert!(core_filter("00000005\n").1.contains("echo 0x77 >"));
    }
}
