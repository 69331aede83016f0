//! `jweft install` and `jweft uninstall`: jweft's two lines in the debuggers' init files.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::debugger::Debugger;
use crate::doctor;

/// Stands above the line that loads the plugin. gdb allows no comment on that line itself.
const MARK: &str = "# Load jweft. `jweft uninstall` removes this line and the next.";
/// Takes the place of [`MARK`] in a file that `install` has made, which is the only kind that `uninstall` deletes.
const MARK_OF_NEW_FILE: &str =
    "# Load jweft. `jweft uninstall` removes this line and the next, and this file if that is all.";
const LOADER_NAME: &[u8] = b"load_jweft.py";

/// The files that the debugger may read at its start. It reads only one, and the last if no other exists.
fn init_files(debugger: Debugger) -> Result<Vec<PathBuf>, String> {
    let home = env::home_dir().ok_or("cannot find your home directory. Set HOME")?;
    Ok(match debugger {
        Debugger::Gdb => {
            let config = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
            let config = config.map_or_else(|| home.join(".config"), PathBuf::from);
            vec![config.join("gdb/gdbinit"), home.join(".gdbinit")]
        }
        Debugger::Lldb => {
            // lldb prefers a file that is named for its binary, which a link or a wrapper may hide.
            let program = debugger.program();
            let names = [
                program.canonicalize().unwrap_or_default(),
                program,
                "lldb".into(),
            ];
            let names: BTreeSet<_> = names
                .iter()
                .filter_map(|it| it.file_name()?.to_str())
                .collect();
            let own = names
                .iter()
                .map(|name| home.join(format!(".lldbinit-{name}")));
            own.chain([home.join(".lldbinit")]).collect()
        }
    })
}

/// Makes the debugger load the plugin at every start, and says what that took.
pub(crate) fn install(debugger: Debugger, loader: &Path) -> Result<String, String> {
    if let Some(problem) = doctor::loading_problem(debugger, loader) {
        return Err(problem);
    }
    let mut files = init_files(debugger)?;
    let usual = files.pop();
    files.retain(|file| file.exists());
    // Which file lldb reads depends on which lldb is started, so each gets the lines.
    if files.is_empty() || debugger == Debugger::Lldb {
        files.extend(usual);
    }
    let command = debugger.load_command(loader)?;
    let mut outcomes = Vec::new();
    for file in files {
        let changed = edit(&file, |text| Some(with_lines(text, &command)))?;
        let outcome = if changed { "now" } else { "already" };
        outcomes.push(format!("{} {outcome} loads jweft", file.display()));
    }
    Ok(outcomes.join("\n"))
}

/// Undoes [`install`], and says what that took.
pub(crate) fn uninstall(debugger: Debugger) -> Result<String, String> {
    let mut changed = Vec::new();
    for file in init_files(debugger)? {
        if edit(&file, without_lines)? {
            changed.push(format!("{} no longer loads jweft", file.display()));
        }
    }
    if changed.is_empty() {
        changed.push(format!("{} was not set to load jweft", debugger.name()));
    }
    Ok(changed.join("\n"))
}

/// A file's text without jweft's lines; `None` for no file. A line that the user put under the mark stays.
fn without_lines(text: Option<&[u8]>) -> Option<Vec<u8>> {
    let (mut kept, mut is_ours) = (Vec::new(), false);
    let mut lines = text?.split_inclusive(|&byte| byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        let is = |mark: &str| line.trim_ascii() == mark.as_bytes();
        if is(MARK) || is(MARK_OF_NEW_FILE) {
            is_ours |= is(MARK_OF_NEW_FILE);
            lines.next_if(|next| {
                next.windows(LOADER_NAME.len())
                    .any(|part| part == LOADER_NAME)
            });
        } else {
            kept.extend_from_slice(line);
        }
    }
    Some(kept).filter(|kept| !(is_ours && kept.is_empty()))
}

/// The text with jweft's lines at its top. Further down they might fall into a block that the user has left open, or
/// come after an error, at which gdb stops reading.
fn with_lines(text: Option<&[u8]>, command: &str) -> Vec<u8> {
    let is_ours = text.is_none_or(|text| text.starts_with(MARK_OF_NEW_FILE.as_bytes()));
    let mark = if is_ours { MARK_OF_NEW_FILE } else { MARK };
    let rest = without_lines(text).unwrap_or_default();
    [format!("{mark}\n{command}\n").into_bytes(), rest].concat()
}

/// Makes, rewrites or deletes a file as `change` says, and tells whether that changed anything. `None` is no file.
fn edit(
    file: &Path,
    change: impl FnOnce(Option<&[u8]>) -> Option<Vec<u8>>,
) -> Result<bool, String> {
    let explain = |error| format!("cannot change {}: {error}", file.display());
    let old = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.map_err(explain)?),
    };
    let new = change(old.as_deref());
    match (&old, new) {
        (_, new) if new == old => return Ok(false),
        (None, Some(new)) => fs::write(file, new),
        (_, None) if !file.is_symlink() => fs::remove_file(file),
        (_, new) => replace(file, &new.unwrap_or_default()),
    }
    .map_err(explain)?;
    Ok(true)
}

/// Replaces a file in one step. A link to it, as a dotfile manager makes, stays a link.
fn replace(file: &Path, text: &[u8]) -> io::Result<()> {
    let file = file.canonicalize()?;
    let old = file.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    draft.write_all(text)?;
    draft.as_file().set_permissions(old.permissions())?;
    fchown(&draft, Some(old.uid()), Some(old.gid()))?;
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: &str = "source /new/load_jweft.py";

    #[test]
    fn a_second_install_replaces_the_first_and_goes_to_the_top() {
        let before = format!("set a\n{MARK}\nsource /old/load_jweft.py\nset b\n");
        assert_eq!(
            with_lines(Some(before.as_bytes()), COMMAND),
            format!("{MARK}\n{COMMAND}\nset a\nset b\n").as_bytes()
        );
    }

    #[test]
    fn uninstall_restores_what_was_there_after_any_number_of_installs() {
        for before in [None, Some(&b""[..]), Some(b"set a"), Some(b"python\r\n")] {
            let once = with_lines(before, COMMAND);
            assert_eq!(with_lines(Some(&once), COMMAND), once);
            assert_eq!(without_lines(Some(&once)).as_deref(), before);
        }
    }

    #[test]
    fn a_line_of_the_user_under_the_mark_is_kept() {
        for mark in [MARK, MARK_OF_NEW_FILE] {
            let text = format!("{mark}\r\nset a\r\n");
            assert_eq!(without_lines(Some(text.as_bytes())).unwrap(), b"set a\r\n");
        }
    }
}
