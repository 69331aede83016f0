//! Finds a module's debug information, in the places where gdb looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jweft_target::{ElfFile, Module, Process};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The module's separate debug file, or else its own file. A file of another build is passed over.
pub(crate) fn find(process: &Process, module: &Module) -> Option<(PathBuf, ElfFile)> {
    let own = module
        .file()
        .ok()
        .and_then(|(path, _)| open(path.to_owned()));
    let link = own
        .as_ref()
        .and_then(|(_, file)| file.section(".gnu_debuglink"));
    let link = link.as_deref().and_then(split_link);
    let mut places: Vec<_> = module
        .build_id()
        .and_then(by_build_id)
        .into_iter()
        .collect();
    if let Some(((name, _), folder)) = link.zip(module.path().parent()) {
        let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        places.extend([
            folder.join(name),
            folder.join(".debug").join(name),
            mirror.join(name),
        ]);
    }
    let crc = link
        .and_then(|(_, rest)| rest.last_chunk())
        .map(|crc| u32::from_le_bytes(*crc));
    let matches = |file: &ElfFile| match module.build_id() {
        Some(id) => file.build_id().as_deref() == Some(id),
        None => Some(file.crc()) == crc,
    };
    first(process, places, matches).or(own)
}

/// The file into which `dwz` moved what several debug files have in common.
pub(crate) fn find_shared(process: &Process, path: &Path, file: &ElfFile) -> Option<ElfFile> {
    let link = file.section(".gnu_debugaltlink")?;
    let (name, id) = split_link(&link)?;
    let places = [
        path.parent().map(|folder| folder.join(name)),
        by_build_id(id),
    ]
    .into_iter()
    .flatten()
    .collect();
    first(process, places, |file| {
        file.build_id().as_deref() == Some(id)
    })
    .map(|(_, file)| file)
}

/// Tries each place in the target's view, and then on this machine.
fn first(
    process: &Process,
    places: Vec<PathBuf>,
    matches: impl Fn(&ElfFile) -> bool,
) -> Option<(PathBuf, ElfFile)> {
    let paths = places
        .into_iter()
        .flat_map(|place| process.local_paths(&place).into_iter().chain([place]));
    paths.filter_map(open).find(|(_, file)| matches(file))
}

fn open(path: PathBuf) -> Option<(PathBuf, ElfFile)> {
    ElfFile::open(&path).map(|file| (path, file))
}

/// A link section holds a name, a NUL, and what identifies the file.
fn split_link(bytes: &[u8]) -> Option<(&OsStr, &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((OsStr::from_bytes(&bytes[..end]), &bytes[end + 1..]))
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(
        format!(
            "{DEBUG_ROOT}/.build-id/{first:02x}/{}.debug",
            jweft_target::hex(rest)
        )
        .into(),
    )
}
