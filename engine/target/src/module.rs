//! Executables and shared libraries, and their symbols.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_EH_FRAME};

use crate::elf::Headers;
use crate::symbols::Symbols;
use crate::{Address, Fault, Mapping, Memory, PAGE};

/// An ELF image loaded in the target.
pub struct Module {
    path: PathBuf,
    name: String,
    range: Range<Address>,
    bias: u64,
    headers: Option<Headers>,
    symbols: OnceCell<Result<Symbols, String>>,
    memory: Rc<Memory>,
}

impl Module {
    /// The module whose header `mapping` holds, if it holds one.
    pub(crate) fn at(mapping: &Mapping, memory: &Rc<Memory>) -> Option<Self> {
        let path = mapping
            .path
            .clone()
            .filter(|_| mapping.offset == 0 && mapping.readable)?;
        // Reading a device's mapping can have effects, and the kernel's labels name no image but the vDSO.
        if (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
            || (path.is_relative() && path != Path::new("[vdso]"))
        {
            return None;
        }
        let name = path.file_name()?.to_string_lossy().into_owned();
        let headers = match memory.space.first_page(mapping) {
            Some(page) if !page.starts_with(crate::elf::IDENT) => return None,
            page => page
                .and_then(|page| Headers::parse(&page))
                .or_else(|| Headers::parse(&memory.space.image(&path).ok()?.bytes)),
        };
        let (bias, end) = match &headers {
            Some(headers) => {
                let bias =
                    mapping.start - Address(headers.loads().next()?.p_vaddr).align_down(PAGE);
                let end = headers
                    .loads()
                    .map(|load| load.p_vaddr.saturating_add(load.p_memsz))
                    .max()?;
                (bias, (Address(end) + bias).align_up(PAGE))
            }
            // A library with neither header nor file is still listed, so that its absence can be named.
            None if name.contains(".so") => {
                let mappings = &memory.space.mappings;
                let own = mappings[mappings.partition_point(|it| it.start < mapping.start)..]
                    .iter()
                    .take_while(|it| it.path == mapping.path);
                (mapping.start.0, own.last().map_or(mapping.end, |it| it.end))
            }
            None => return None,
        };
        Some(Self {
            path,
            name,
            range: mapping.start..end,
            bias,
            headers,
            symbols: OnceCell::new(),
            memory: memory.clone(),
        })
    }

    /// The path in the target's view.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's name, such as `libjvm.so`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The addresses that the image covers, its zero-filled data included.
    pub fn range(&self) -> Range<Address> {
        self.range.clone()
    }

    /// What the loader added to the file's addresses.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.headers.as_ref()?.build_id.as_deref()
    }

    /// Where this machine has the same build of the file, and its bytes; or the cause and the cure of its absence.
    pub fn file(&self) -> Result<(&Path, &[u8]), &str> {
        self.memory
            .space
            .image(&self.path)
            .map(|image| (image.path.as_path(), &image.bytes[..]))
    }

    /// The loaded segments, as far as the file supplies their bytes, each with whether it is writable.
    pub fn segments(&self) -> impl Iterator<Item = (Range<Address>, bool)> + '_ {
        self.headers
            .iter()
            .flat_map(Headers::loads)
            .map(|load| (self.place(load), load.is_write()))
    }

    /// Whether `address` is in an executable segment. Without the module's headers, any address may be.
    pub fn is_code(&self, address: Address) -> bool {
        self.headers.as_ref().is_none_or(|headers| {
            headers
                .loads()
                .any(|load| load.is_executable() && self.place(load).contains(&address))
        })
    }

    /// Where the index of the unwind table, `.eh_frame_hdr`, is loaded.
    pub fn eh_frame_hdr(&self) -> Option<Range<Address>> {
        self.segment(PT_GNU_EH_FRAME)
    }

    /// The address of an exported symbol, or of any symbol if the file is not stripped.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        let value = self.symbols().as_ref().ok()?.address_of(name)?;
        self.memory
            .record(|it| it.add_symbol(self.range.start, name, value, 0));
        Some(Address(value) + self.bias)
    }

    /// The symbol that covers `address`, not demangled, and the distance from its start.
    pub fn symbol_at(&self, address: Address) -> Option<(&str, u64)> {
        let value = (address - self.bias).0;
        let (name, offset) = self.symbols().as_ref().ok()?.covering(value)?;
        self.memory
            .record(|it| it.add_symbol(self.range.start, name, value - offset, offset + 1));
        Some((name, offset))
    }

    /// Why the module has no symbols at all, with the cure.
    pub fn symbol_problem(&self) -> Option<&str> {
        self.symbols().as_ref().err().map(String::as_str)
    }

    fn place(&self, segment: &goblin::elf::ProgramHeader) -> Range<Address> {
        let start = Address(segment.p_vaddr) + self.bias;
        start..start + segment.p_filesz
    }

    pub(crate) fn segment(&self, kind: u32) -> Option<Range<Address>> {
        Some(self.place(self.headers.as_ref()?.of_type(kind).next()?))
    }

    fn symbols(&self) -> &Result<Symbols, String> {
        static INTERRUPTED: std::sync::LazyLock<Result<Symbols, String>> =
            std::sync::LazyLock::new(|| Err(Fault::cancelled().to_string()));
        if let Some(symbols) = self.symbols.get() {
            return symbols;
        }
        let file = self.file();
        let symbols = match (
            file.ok().and_then(|(_, bytes)| Symbols::of_file(bytes)),
            self.memory.manifest(),
            self.segment(PT_DYNAMIC),
        ) {
            (Some(symbols), ..) => Ok(symbols),
            (None, Some(small), _) => Ok(Symbols::of_list(
                small.symbols.get(&self.range.start.0).map_or(&[], |it| it),
            )),
            (None, None, Some(dynamic)) => {
                match Symbols::of_memory(&self.memory, dynamic, self.bias, &self.range) {
                    // Not remembered: the next command may try again.
                    Err(fault) if fault.is_cancelled() => return &INTERRUPTED,
                    symbols => symbols.map_err(|fault| {
                        file.err().map_or_else(|| fault.to_string(), str::to_owned)
                    }),
                }
            }
            (None, None, None) => Err(file.err().unwrap_or("it has no symbol table").to_owned()),
        };
        let explain = |why| format!("cannot read the symbols of {}: {why}", self.path.display());
        self.symbols.get_or_init(|| symbols.map_err(explain))
    }
}
