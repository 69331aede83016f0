//! gdb and lldb as programs: where they are, and what makes them load the plugin.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A debugger that jweft has a plugin for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Debugger {
    Gdb,
    Lldb,
}

impl Debugger {
    pub(crate) const ALL: [Self; 2] = [Self::Gdb, Self::Lldb];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gdb => "gdb",
            Self::Lldb => "lldb",
        }
    }

    /// The environment variable that names another binary.
    fn variable(self) -> &'static str {
        match self {
            Self::Gdb => "JWEFT_GDB",
            Self::Lldb => "JWEFT_LLDB",
        }
    }

    /// The binary that the user named, or else the first on `PATH`. Within a folder `lldb-19` comes before `lldb-14`,
    /// and both before `lldb`, which is a distribution's default and often too old.
    pub(crate) fn program(self) -> PathBuf {
        if let Some(named) = env::var_os(self.variable()).filter(|named| !named.is_empty()) {
            return named.into();
        }
        let newest_in = |folder: PathBuf| {
            let versions = fs::read_dir(folder).ok()?.flatten().filter_map(|entry| {
                let version: u32 = match entry.file_name().to_str()?.strip_prefix(self.name())? {
                    "" => 0,
                    suffix => suffix.strip_prefix('-')?.parse().ok()?,
                };
                Some((version, entry.path())).filter(|(_, path)| path.is_file())
            });
            versions.max().map(|(_, path)| path)
        };
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path)
            .find_map(newest_in)
            .unwrap_or_else(|| self.name().into())
    }

    /// The debugger's own command that runs `loader`.
    pub(crate) fn load_command(self, loader: &Path) -> Result<String, String> {
        let path = loader
            .to_str()
            .filter(|path| !path.contains(char::is_control))
            .ok_or_else(|| self.cannot_load(loader))?;
        Ok(match self {
            // gdb takes the rest of the line as it stands.
            Self::Gdb => format!("source {path}"),
            Self::Lldb => format!("command script import '{}'", path.replace('\'', r#"'"'"'"#)),
        })
    }

    fn cannot_load(self, loader: &Path) -> String {
        let name = self.name();
        format!("{name} cannot load {loader:?}. Install jweft under a plainer path")
    }

    /// The debugger, told to load the plugin before it opens any target.
    pub(crate) fn with_plugin(self, loader: &Path) -> Result<Command, String> {
        let mut command = Command::new(self.program());
        command.arg(match self {
            Self::Gdb => "-iex",
            Self::Lldb => "-O",
        });
        command.arg(self.load_command(loader)?);
        if self == Self::Lldb {
            // The `sitecustomize.py` there keeps lldb's Python from importing files of the current directory.
            let mut folders = vec![loader.with_file_name("_lldb_startup")];
            let own = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
            folders.extend(own.iter().flat_map(env::split_paths));
            let path = env::join_paths(folders).map_err(|_| self.cannot_load(loader))?;
            command.env("PYTHONPATH", path);
        }
        Ok(command)
    }

    /// Why the debugger did not start, with the cure.
    pub(crate) fn explain(self, error: &std::io::Error) -> String {
        let cause = match error.kind() {
            ErrorKind::NotFound => "it is not installed".to_owned(),
            _ => error.to_string(),
        };
        format!(
            "cannot run {}: {cause}. Install {}, or set {} to its path",
            self.program().display(),
            self.name(),
            self.variable()
        )
    }

    /// The arguments that make lldb open a crash's core with its summary, unless a script will read the output. In gdb
    /// the plugin does that by itself.
    fn greeting(self, arguments: &[OsString]) -> &'static [&'static str] {
        let own = arguments.iter().take_while(|word| *word != "--");
        let has = |names: [&str; 2]| {
            own.clone()
                .any(|word| names.iter().any(|name| word == name))
        };
        match self == Self::Lldb && has(["-c", "--core"]) && !has(["-b", "--batch"]) {
            true => &["-o", "jcrash --if-any"],
            false => &[],
        }
    }

    /// Replaces this process with the debugger. It returns only to say why that failed.
    pub(crate) fn launch(self, loader: &Path, arguments: &[OsString]) -> String {
        match self.with_plugin(loader) {
            Ok(mut command) => {
                let command = command.args(self.greeting(arguments)).args(arguments);
                self.explain(&command.exec())
            }
            Err(message) => message,
        }
    }
}
