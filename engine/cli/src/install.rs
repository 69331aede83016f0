//! `jweft install` and `jweft uninstall`: jweft's two lines in the debuggers' init files.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::debugger::Debugger;

/// Stands above the line that loads the plugin. gdb allows no comment on that line itself.
const MARK: &str = "# Load jweft. `jweft uninstall` removes this line and the next.";
const LOADER_NAME: &[u8] = b"load_jweft.py";

/// The files that the debugger may read at its start. It reads only the first that exists.
fn init_files(debugger: Debugger) -> Result<Vec<PathBuf>, String> {
    let home = env::home_dir().ok_or("cannot find your home directory. Set HOME")?;
    Ok(match debugger {
        Debugger::Gdb => {
            let config = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
            let config = config.map_or_else(|| home.join(".config"), PathBuf::from);
            vec![config.join("gdb/gdbinit"), home.join(".gdbinit")]
        }
        Debugger::Lldb => {
            let mut own = home.join(".lldbinit-").into_os_string();
            own.push(debugger.program().file_name().unwrap_or_default());
            vec![own.into(), home.join(".lldbinit")]
        }
    })
}

/// Makes the debugger load the plugin at every start, and says what that took.
pub(crate) fn install(debugger: Debugger, loader: &Path) -> Result<String, String> {
    let files = init_files(debugger)?;
    let file = files
        .iter()
        .find(|file| file.exists())
        .unwrap_or(&files[files.len() - 1]);
    let lines = format!("{MARK}\n{}\n", debugger.load_command(loader)?);
    let outcome = if edit(file, |text| with_lines(text, &lines))? {
        "now"
    } else {
        "already"
    };
    Ok(format!("{} {outcome} loads jweft", file.display()))
}

/// Undoes [`install`], and says what that took.
pub(crate) fn uninstall(debugger: Debugger) -> Result<String, String> {
    let mut changed = Vec::new();
    for file in init_files(debugger)? {
        if edit(&file, |text| without_lines(text).0)? {
            changed.push(format!("{} no longer loads jweft", file.display()));
        }
    }
    if changed.is_empty() {
        changed.push(format!("{} was not set to load jweft", debugger.name()));
    }
    Ok(changed.join("\n"))
}

/// The text without jweft's lines, and where in it they stood. A line that the user put under the mark stays.
fn without_lines(text: &[u8]) -> (Vec<u8>, Option<usize>) {
    let (mut kept, mut place) = (Vec::new(), None);
    let mut lines = text.split_inclusive(|&byte| byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        if line.trim_ascii() == MARK.as_bytes() {
            lines.next_if(|next| {
                next.windows(LOADER_NAME.len())
                    .any(|part| part == LOADER_NAME)
            });
            place.get_or_insert(kept.len());
        } else {
            kept.extend_from_slice(line);
        }
    }
    (kept, place)
}

/// The text with `lines` in place of jweft's earlier ones, or else at its end.
fn with_lines(text: &[u8], lines: &str) -> Vec<u8> {
    let (mut text, place) = without_lines(text);
    if place.is_none() && text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    let place = place.unwrap_or(text.len());
    text.splice(place..place, lines.bytes());
    text
}

/// Rewrites a file if `change` alters its text, and says whether it did.
fn edit(file: &Path, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<bool, String> {
    let explain = |error| format!("cannot change {}: {error}", file.display());
    let old = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.map_err(explain)?),
    };
    let new = change(old.as_deref().unwrap_or_default());
    match old {
        _ if new == old.as_deref().unwrap_or_default() => return Ok(false),
        None => fs::write(file, new),
        Some(_) if new.is_empty() && !file.is_symlink() => fs::remove_file(file),
        Some(_) => replace(file, &new),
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

    fn lines(folder: &str) -> String {
        format!("{MARK}\nsource {folder}/load_jweft.py\n")
    }

    #[test]
    fn a_second_install_replaces_the_first_where_it_stands() {
        let before = format!("set a\n{}set b\n", lines("/old"));
        let after = with_lines(before.as_bytes(), &lines("/new"));
        assert_eq!(after, format!("set a\n{}set b\n", lines("/new")).as_bytes());
    }

    #[test]
    fn a_last_line_without_its_newline_is_not_joined_to_ours() {
        assert_eq!(
            with_lines(b"set a", &lines("/x")),
            format!("set a\n{}", lines("/x")).as_bytes()
        );
    }

    #[test]
    fn a_line_of_the_user_under_the_mark_is_kept() {
        assert_eq!(
            without_lines(format!("{MARK}\r\nset a\r\n").as_bytes()).0,
            b"set a\r\n"
        );
    }
}
