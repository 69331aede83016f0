//! Finds this machine's copy of a file that the target had mapped, and checks that it is the same file.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::elf::{self, Headers};
use crate::{Mapping, OpenError, Origin, PAGE};

/// Where to look for the target's files when they are not at their own paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Search {
    /// A copy of the target's JDK.
    pub jdk: Option<PathBuf>,
    /// A copy of the target's root directory.
    pub sysroot: Option<PathBuf>,
}

impl Search {
    pub(crate) fn check(&self) -> Result<(), OpenError> {
        for (flag, path) in [("--jdk", &self.jdk), ("--sysroot", &self.sysroot)] {
            if let Some(path) = path.clone().filter(|path| !path.is_dir()) {
                return Err(OpenError::Search { flag, path });
            }
        }
        Ok(())
    }
}

/// Maps a regular file. Paths come from the target, so a pipe or a device must neither block nor be read.
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    map_open(
        &File::options()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path)?,
    )
}

pub(crate) fn map_open(file: &File) -> io::Result<Mmap> {
    // SAFETY: the bytes are only ever parsed as untrusted input. As for any debugger, the file must not shrink.
    unsafe { Mmap::map(file) }
}

/// A local copy of a mapped file.
pub(crate) struct Image {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Mmap,
    /// Absent unless it is an ELF file.
    pub(crate) headers: Option<Headers>,
}

/// Turns the target's paths into ours.
pub(crate) struct Finder {
    pub(crate) search: Search,
    pid: Option<u32>,
    /// The JDK's home in the target's view.
    home: Option<PathBuf>,
}

impl Finder {
    pub(crate) fn new(search: &Search, origin: Origin, mappings: &[Mapping]) -> Self {
        let pid = match origin {
            Origin::Local { pid } => Some(pid),
            Origin::Remote | Origin::Core(_) => None,
        };
        let home = mappings
            .iter()
            .filter_map(|mapping| mapping.path.as_deref())
            .find(|path| path.ends_with("libjvm.so"))
            .and_then(|jvm| {
                jvm.ancestors()
                    .find(|folder| folder.ends_with("lib"))?
                    .parent()
            })
            // Up to JDK 8 the runtime is a folder inside the JDK.
            .map(|home| {
                home.parent()
                    .filter(|_| home.ends_with("jre"))
                    .unwrap_or(home)
                    .to_owned()
            });
        Self {
            search: search.clone(),
            pid,
            home,
        }
    }

    /// The part of `path` below the target's JDK.
    pub(crate) fn in_jdk<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.home.as_ref()?).ok()
    }

    /// Where a file of the target may be, best first. What the user named is never passed over for another copy.
    pub(crate) fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        if let (Some(jdk), Some(inside)) = (&self.search.jdk, self.in_jdk(path)) {
            let mut found = vec![jdk.join(inside), jdk.join("lib/jvm").join(inside)];
            found.extend(inside.strip_prefix("jre").map(|inside| jdk.join(inside)));
            return found;
        }
        let relative = path.strip_prefix("/").unwrap_or(path);
        let own = match self.pid {
            Some(pid) => Path::new(&format!("/proc/{pid}/root")).join(relative),
            None => path.to_owned(),
        };
        self.search
            .sysroot
            .iter()
            .map(|root| root.join(relative))
            .chain([own])
            .collect()
    }

    /// Opens the file behind `mapping`. An ELF file must match `first_page`, the target's copy of its headers.
    pub(crate) fn open(
        &self,
        mapping: &Mapping,
        path: &Path,
        first_page: Option<&[u8]>,
    ) -> Result<Image, String> {
        let mut candidates = self.candidates(path);
        // Only a privileged reader may follow these links, but they outlive the file's name.
        candidates.extend(self.pid.map(|pid| {
            format!(
                "/proc/{pid}/map_files/{:x}-{:x}",
                mapping.start.0, mapping.end.0
            )
            .into()
        }));
        let mut refusal = None;
        for candidate in candidates {
            let outcome = match map(&candidate) {
                Ok(bytes) => {
                    check(&bytes, first_page, mapping.deleted).map(|headers| (bytes, headers))
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => Err(format!("cannot be read ({error})")),
            };
            match outcome {
                Ok((bytes, headers)) => {
                    return Ok(Image {
                        path: candidate,
                        bytes,
                        headers,
                    });
                }
                Err(why) => refusal = refusal.or(Some(format!("{} {why}", candidate.display()))),
            }
        }
        let cause = match (self.in_jdk(path), &self.search.jdk) {
            (Some(inside), Some(jdk)) => format!("{} has no {}", jdk.display(), inside.display()),
            _ => "that file is not on this machine".to_owned(),
        };
        Err(format!("{}. {}", refusal.unwrap_or(cause), self.cure(path)))
    }

    /// How the user can supply the target's own `path`.
    pub(crate) fn cure(&self, path: &Path) -> &'static str {
        match self.in_jdk(path) {
            Some(_) => "Pass --jdk with a copy of the very JDK that the target ran",
            None => "Pass --sysroot with a copy of the target's files",
        }
    }
}

/// Compares a local file with what the target holds of it.
fn check(
    bytes: &[u8],
    first_page: Option<&[u8]>,
    deleted: bool,
) -> Result<Option<Headers>, String> {
    let ours = Headers::parse(bytes);
    let Some((page, theirs)) = first_page.and_then(|page| Some((page, Headers::parse(page)?)))
    else {
        return if deleted {
            Err("has replaced the file that the target had mapped".to_owned())
        } else {
            Ok(ours)
        };
    };
    let Some(ours) = ours else {
        return Err("is not a 64-bit ELF file".to_owned());
    };
    match (&ours.build_id, &theirs.build_id) {
        (Some(our), Some(their)) if our != their => Err(format!(
            "is a different build (build id {}, where the target has {})",
            elf::hex(our),
            elf::hex(their)
        )),
        (Some(_), Some(_)) if ours.loads().eq(theirs.loads()) => Ok(Some(ours)),
        // Without a build id the first page stands in: it holds every segment's size and the symbol hash table.
        // The ELF header is left out, since stripping changes it.
        _ if page
            .get(64..bytes.len().min(PAGE as usize))
            .is_some_and(|page| bytes[64..].starts_with(page)) =>
        {
            Ok(Some(ours))
        }
        _ => Err("is a different build (its ELF headers differ from the target's)".to_owned()),
    }
}
