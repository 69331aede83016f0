//! What `--output` names: a stream to append to, or a file that is replaced once its successor is whole.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
use nix::unistd::{AccessFlags, faccessat, geteuid, linkat};
use tempfile::TempPath;

use crate::write_behind::WriteBehind;
use jweft_session::without_signals;

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;
const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
/// The sticky bit and everyone's right to write, as on `/tmp`.
const SHARED_FOLDER: u32 = 0o1002;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Whoever the umask allows, or could read the file that it replaces.
    Usual,
    /// Its owner alone, since it holds the target's values.
    Private,
}

pub enum Destination {
    /// A device, a pipe, or a file that some process holds open for us.
    Stream(File),
    File(Box<Draft>),
}

impl Destination {
    /// Fails at once if the answer could not be put there.
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        // The kernel follows the links first, because it refuses those that others planted in a shared folder.
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(own) = existing.as_ref().and_then(own_stream) {
            return Ok(Self::Stream(own));
        }
        match follow_links(path)? {
            Some(path) if existing.as_ref().is_none_or(Metadata::is_file) => {
                Draft::new(path, existing, access).map(|draft| Self::File(Box::new(draft)))
            }
            _ => File::options().append(true).open(path).map(Self::Stream),
        }
    }
}

/// Whether two names lead to one file.
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Our standard output or error, if it is this file. The copy shares its position with the shell's.
fn own_stream(file: &Metadata) -> Option<File> {
    [io::stdout().as_fd(), io::stderr().as_fd()]
        .into_iter()
        .filter_map(|stream| stream.try_clone_to_owned().ok().map(File::from))
        .find(|stream| stream.metadata().is_ok_and(|it| is_same_file(&it, file)))
}

/// The name at the end of a chain of links, which need not exist. `None` if a link stands for an open descriptor.
///
/// Folders stay as they are written, since `/proc/PID/root` reads as `/` and leads elsewhere.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            return Ok(Some(path));
        };
        let folder = folder_of(&path)?;
        if statfs(folder)?.filesystem_type() == PROC_SUPER_MAGIC {
            return Ok(None);
        }
        path = folder.join(target);
    }
    Err(nix::Error::ELOOP.into())
}

fn folder_of(path: &Path) -> io::Result<&Path> {
    Ok(path.parent().ok_or(ErrorKind::IsADirectory)?)
}

/// A file that takes the place of `path` once it is whole. Dropping it leaves nothing behind.
pub struct Draft {
    path: PathBuf,
    replaced: Option<Metadata>,
    access: Access,
    file: File,
    /// Absent where the file system makes files without a name, which vanish however the process ends.
    name: Option<TempPath>,
    writer: WriteBehind,
}

impl Draft {
    fn new(path: PathBuf, replaced: Option<Metadata>, access: Access) -> io::Result<Self> {
        let folder = folder_of(&path)?;
        if let Some(replaced) = &replaced {
            check_replaceable(&path, replaced, access)?;
        }
        let is_open_to_umask = access == Access::Usual && replaced.is_none();
        let mode = if is_open_to_umask { 0o666 } else { 0o600 };
        let nameless = File::options()
            .write(true)
            .mode(mode)
            .custom_flags(OFlag::O_TMPFILE.bits())
            .open(folder);
        let (file, name) = match nameless {
            Ok(file) => (file, None),
            // NFS and most FUSE file systems have no such files.
            Err(_) => {
                let named = temporary_name()
                    .permissions(Permissions::from_mode(mode))
                    .tempfile_in(folder)?;
                let (file, name) = named.into_parts();
                (file, Some(name))
            }
        };
        Ok(Self {
            writer: WriteBehind::start(file.try_clone()?)?,
            path,
            replaced,
            access,
            file,
            name,
        })
    }

    pub fn write(&mut self, piece: Vec<u8>) -> io::Result<()> {
        self.writer.write(piece)
    }

    /// Puts the file in its place.
    pub fn finish(mut self) -> io::Result<()> {
        self.writer.finish()?;
        // A link can't replace a file, so it is made under a temporary name, which no signal may leave behind.
        without_signals(|| {
            let name = match self.name {
                Some(name) => name,
                None => give_name(&self.file, folder_of(&self.path)?)?,
            };
            if let Some(replaced) = &self.replaced {
                inherit(&self.file, replaced, self.access)?;
            }
            Ok(name.persist(&self.path)?)
        })
    }
}

/// A rename asks for no right to the file itself, so the checks that opening it would make are made here.
fn check_replaceable(path: &Path, file: &Metadata, access: Access) -> io::Result<()> {
    faccessat(AT_FDCWD, path, AccessFlags::W_OK, AtFlags::AT_EACCESS)?;
    let folder = folder_of(path)?.metadata()?;
    let is_planted = folder.mode() & SHARED_FOLDER == SHARED_FOLDER
        && ![geteuid().as_raw(), folder.uid()].contains(&file.uid());
    if is_planted && access == Access::Private {
        return Err(io::Error::other(
            "it is another user's file in a shared folder, and that user could read the target's values",
        ));
    }
    Ok(())
}

fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".jweft-");
    builder
}

fn give_name(file: &File, folder: &Path) -> io::Result<TempPath> {
    let open = format!("/proc/self/fd/{}", file.as_raw_fd());
    let follow = AtFlags::AT_SYMLINK_FOLLOW;
    let link = |name: &Path| Ok(linkat(AT_FDCWD, &*open, AT_FDCWD, name, follow)?);
    Ok(temporary_name().make_in(folder, link)?.into_temp_path())
}

/// Gives a file the owner, the group and the mode of the one that it replaces, as far as this user may.
fn inherit(file: &File, replaced: &Metadata, access: Access) -> io::Result<()> {
    let has_group = file.metadata()?.gid() == replaced.gid()
        || fchown(file, None, Some(replaced.gid())).is_ok();
    let kept = match access {
        Access::Private => OWNER,
        Access::Usual if has_group => OWNER | GROUP | OTHERS,
        // The rights of one group must not pass to another.
        Access::Usual => OWNER | OTHERS,
    };
    file.set_permissions(Permissions::from_mode(replaced.mode() & kept))?;
    // Only root may give a file away. Anyone else becomes the owner, as with `sed -i`.
    let _ = fchown(file, Some(replaced.uid()), None);
    Ok(())
}
