//! Function names, files and lines.

use std::ops::Deref;

use gimli::{Dwarf, EndianReader, LittleEndian, SectionId};
use jweft_target::{Address, ElfFile, Module, Process, Section, Symbols};

use crate::debug_file;

/// Functions inlined into one another at one address.
const MAX_INLINING: usize = 256;

/// One function at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// Its demangled name.
    pub function: Option<String>,
    /// Where its symbol starts. Inlined functions have none.
    pub start: Option<Address>,
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
}

impl Name {
    /// What the module's own symbols say of an instruction.
    pub fn of_symbol(module: &Module, instruction: Address) -> Self {
        let symbol = module.symbol_at(instruction);
        Self {
            function: symbol.map(|(name, _)| demangle(name)),
            start: symbol.map(|(_, offset)| instruction - offset),
            ..Self::default()
        }
    }
}

#[derive(Clone)]
struct Bytes(Section);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: a section's bytes are behind an `Rc`, and don't move with it.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: its clones share that `Rc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

type Reader = EndianReader<LittleEndian, Bytes>;

/// What one module's debug information adds to its own symbols.
pub(crate) struct Namer {
    dwarf: Option<addr2line::Context<Reader>>,
    symbols: Option<Symbols>,
}

impl Namer {
    pub(crate) fn new(process: &Process, module: &Module) -> Self {
        let found = debug_file::find(process, module);
        Self {
            symbols: found.as_ref().and_then(|(_, file)| file.symbols()),
            dwarf: found.and_then(|(path, file)| {
                let mut dwarf = Dwarf::load(|id| load(&file, id)).ok()?;
                if let Some(shared) = debug_file::find_shared(process, &path, &file) {
                    dwarf.load_sup(|id| load(&shared, id)).ok()?;
                }
                addr2line::Context::from_dwarf(dwarf).ok()
            }),
        }
    }

    /// Never empty.
    pub(crate) fn names(&self, module: &Module, instruction: Address) -> Vec<Name> {
        let in_file = (instruction - module.bias()).0;
        let mut names = Vec::new();
        if let Some(mut frames) = self
            .dwarf
            .as_ref()
            .and_then(|it| it.find_frames(in_file).skip_all_loads().ok())
        {
            names.extend(
                std::iter::from_fn(|| frames.next().ok()?)
                    .take(MAX_INLINING)
                    .map(|frame| Name {
                        function: frame
                            .function
                            .and_then(|name| Some(demangle(&name.raw_name().ok()?))),
                        start: None,
                        file: frame
                            .location
                            .as_ref()
                            .and_then(|it| it.file)
                            .map(str::to_owned),
                        line: frame.location.and_then(|it| it.line),
                    }),
            );
        }
        let mut outermost = names.pop().unwrap_or_default();
        if let Some((symbol, offset)) = module
            .symbol_at(instruction)
            .or_else(|| self.symbols.as_ref()?.covering(in_file))
        {
            outermost.function.get_or_insert_with(|| demangle(symbol));
            outermost.start = Some(instruction - offset);
        }
        names.push(outermost);
        names
    }
}

fn load(file: &ElfFile, id: SectionId) -> Result<Reader, ()> {
    // These describe variables, and are among the largest to decompress.
    let needed = !matches!(
        id,
        SectionId::DebugLoc
            | SectionId::DebugLocLists
            | SectionId::DebugMacro
            | SectionId::DebugTypes
    );
    let section = needed.then(|| file.section(id.name())).flatten();
    Ok(Reader::new(
        Bytes(section.unwrap_or_default()),
        LittleEndian,
    ))
}

fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    // Without its prefix a C name such as `f` would pass for a mangled type.
    let cpp = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn demangles_cpp_and_rust_and_leaves_c_alone() {
        assert_eq!(demangle("_ZN10JavaThread3runEv"), "JavaThread::run()");
        assert_eq!(
            demangle("_ZN4core3fmt5write17h0123456789abcdefE"),
            "core::fmt::write"
        );
        assert_eq!(demangle("f"), "f");
    }
}
