//! Finds a class's source: in the user's folders and jars, beside the class's own jar, or in the JDK's `src.zip`.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jweft_session::{SelectedFrame, Session};
use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use crate::failure::Result;

/// Bytes in a source file.
const LARGEST: u64 = 16 << 20;
/// The name comes from the target, so no other kind of file is shown.
const EXTENSIONS: [&str; 7] = ["java", "kt", "kts", "scala", "groovy", "clj", "cljc"];
/// Where the packages begin within a folder that may be a project's.
const ROOTS: [&str; 6] = [
    "",
    "src/main/java",
    "src/main/kotlin",
    "src/test/java",
    "src/main/scala",
    "src",
];
/// From a folder of classes up to its project, as from Gradle's `build/classes/java/main`.
const PROJECT_DEPTH: usize = 4;
/// The versions of one artifact in Gradle's cache, each in a folder of its own.
const MOST_SIBLINGS: usize = 16;
/// Archives whose index is kept. That of `src.zip` takes longer to read than all else in a command.
const KEPT_ARCHIVES: usize = 8;

type Archive = ZipArchive<BufReader<File>>;

thread_local!(static ARCHIVES: RefCell<Vec<(PathBuf, SystemTime, Archive)>> = RefCell::default());

/// Where one class's source may be.
pub struct Places {
    /// Its package's names.
    package: Vec<String>,
    /// The class file's name for it.
    file: Option<String>,
    /// The class's module, by which `src.zip` is divided.
    module: Option<String>,
    /// Folders and archives, best first.
    roots: Vec<PathBuf>,
}

/// A source file.
pub struct Source {
    /// An entry of an archive reads `lib.jar!/a/B.java`.
    pub path: String,
    text: String,
}

impl Source {
    /// Its lines, with tabs as spaces.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let text = self.text.trim_start_matches('\u{feff}');
        text.lines().map(|line| line.replace('\t', "    "))
    }
}

impl Places {
    /// `given` are the user's places, which come first.
    pub fn of(frame: &SelectedFrame, given: Vec<PathBuf>, session: &Session) -> Result<Self> {
        let method = session.vm().stacks().method_of(frame.id);
        let mut places = Self {
            package: method.class.split('.').map(str::to_owned).collect(),
            file: method.file.as_deref().map(str::to_owned),
            module: None,
            roots: given,
        };
        places.package.pop();
        if let Some(class) = method.holder {
            let read = || {
                Ok((
                    session.objects().origin(class)?.module,
                    session.code_source(class)?,
                ))
            };
            let (module, url) = session
                .warnings()
                .survive("a class's origin is missing", read())?
                .unzip();
            places.module = module.flatten();
            let path = url
                .flatten()
                .map(|url| percent_decode_str(&url).decode_utf8_lossy().into_owned());
            let copies = path
                .iter()
                .flat_map(|path| session.process().local_paths(path));
            places.roots.extend(copies.flat_map(|path| beside(&path)));
        }
        places.roots.push(".".into());
        // JDK 8 has it above its runtime's folder.
        let archives = |home: PathBuf| ["lib/src.zip", "../src.zip"].map(|it| home.join(it));
        places
            .roots
            .extend(session.java_homes().into_iter().flat_map(archives));
        Ok(places)
    }

    /// The first that has it, or why none does.
    pub fn find(&self) -> Result<Source, String> {
        let file = self
            .file
            .as_deref()
            .ok_or("the class doesn't name its source file")?;
        let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
        let extension = file.rsplit_once('.').map_or("", |it| it.1);
        if !(EXTENSIONS.contains(&extension)
            && is_plain(file)
            && self.package.iter().all(|it| is_plain(it)))
        {
            return Err(format!(
                "the class names {file} as its source, which is no source file's name"
            ));
        }
        let name = String::from_iter(self.package.iter().map(|it| format!("{it}/"))) + file;
        let mut trouble = String::new();
        for root in &self.roots {
            let found = match root.metadata() {
                Ok(it) if it.is_dir() => self.in_folder(root, &name, file),
                Ok(it) if it.is_file() && root.ends_with(file) => from_file(root),
                Ok(it) if it.is_file() => self.in_archive(root, &name),
                _ => Ok(None),
            };
            match found {
                Ok(Some(source)) => return Ok(source),
                Ok(None) => {}
                Err(error) => trouble += &format!(" {} can't be read: {error}.", root.display()),
            }
        }
        Err(format!(
            "{name} is not in the source path, beside its class, or in the JDK's src.zip.{trouble} Name its folder or jar with --source"
        ))
    }

    fn in_folder(&self, folder: &Path, name: &str, file: &str) -> io::Result<Option<Source>> {
        for root in ROOTS {
            if let Some(source) = from_file(&folder.join(root).join(name))? {
                return Ok(Some(source));
            }
        }
        // Outside its package's folder, a file must say that it is of that package.
        let declares = |line: &str| {
            let rest = line.trim().strip_prefix("package ");
            rest.is_some_and(|it| {
                it.split(';').next().map(str::trim) == Some(&self.package.join("."))
            })
        };
        Ok(from_file(&folder.join(file))?.filter(|it| it.lines().any(|line| declares(&line))))
    }

    fn in_archive(&self, path: &Path, name: &str) -> io::Result<Option<Source>> {
        let modified = path.metadata()?.modified()?;
        ARCHIVES.with_borrow_mut(|kept| {
            let mut archive = match kept.iter().position(|it| it.0 == path && it.1 == modified) {
                Some(index) => kept.remove(index).2,
                None => ZipArchive::new(BufReader::new(File::open(path)?))?,
            };
            let in_module = self.module.iter().map(|module| format!("{module}/{name}"));
            let mut names = in_module.chain([name.to_owned()]);
            let found = names.find(|name| archive.index_for_name(name).is_some());
            let read = |name: String| {
                read(
                    format!("{}!/{name}", path.display()),
                    archive.by_name(&name)?,
                )
            };
            let source = found.map(read).transpose();
            kept.insert(0, (path.to_owned(), modified, archive));
            kept.truncate(KEPT_ARCHIVES);
            source
        })
    }
}

/// The places that go with the jar, the folder or the source file that a class was loaded from.
fn beside(origin: &Path) -> Vec<PathBuf> {
    if origin.is_dir() {
        return origin
            .ancestors()
            .take(PROJECT_DEPTH + 1)
            .map(Path::to_owned)
            .collect();
    }
    let mut sources = origin.file_stem().unwrap_or_default().to_owned();
    sources.push("-sources.jar");
    let above = origin
        .ancestors()
        .nth(2)
        .and_then(|it| fs::read_dir(it).ok());
    let siblings = above.into_iter().flatten().flatten().take(MOST_SIBLINGS);
    let own = [origin.with_file_name(&sources), origin.to_owned()];
    own.into_iter()
        .chain(siblings.map(|it| it.path().join(&sources)))
        .collect()
}

fn from_file(path: &Path) -> io::Result<Option<Source>> {
    let open = || read(path.display().to_string(), File::open(path)?);
    path.is_file().then(open).transpose()
}

fn read(path: String, from: impl Read) -> io::Result<Source> {
    let mut bytes = Vec::new();
    if from.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(io::Error::other(format!("{path} has more than 16 MiB")));
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Ok(Source { path, text })
}
