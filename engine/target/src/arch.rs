//! What depends on the processor: register numbers, names and layouts.

use std::fmt;

use crate::Address;

/// The target's processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

const X86_64_NAMES: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip",
];
const AARCH64_NAMES: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "x30", "sp", "pc",
];

impl Arch {
    /// The DWARF number of each word in the kernel's `user_regs_struct`. The others have one that no register has.
    pub(crate) fn user_regs(self) -> Vec<u16> {
        const SKIP: u16 = u16::MAX;
        let (mut numbers, words) = match self {
            Self::X86_64 => (
                vec![
                    15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, SKIP, 16, SKIP, SKIP, 7,
                ],
                27,
            ),
            Self::Aarch64 => (Vec::from_iter(0..=32), 34),
        };
        numbers.resize(words, SKIP);
        numbers
    }

    /// The processor that jweft itself runs on, and so that of any live process.
    pub(crate) const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else {
        Self::X86_64
    };

    /// The general registers as gdb names them, indexed by DWARF number.
    pub fn register_names(self) -> &'static [&'static str] {
        match self {
            Self::X86_64 => &X86_64_NAMES,
            Self::Aarch64 => &AARCH64_NAMES,
        }
    }

    /// The DWARF number of the register that gdb or lldb calls `name`.
    pub fn register_number(self, name: &str) -> Option<u16> {
        match name {
            "pc" => Some(self.pc()),
            "sp" => Some(self.sp()),
            "fp" => Some(self.fp()),
            "lr" => self.link(),
            _ => (0..)
                .zip(self.register_names())
                .find_map(|(number, known)| (*known == name).then_some(number)),
        }
    }

    /// The DWARF number of the program counter.
    pub const fn pc(self) -> u16 {
        match self {
            Self::X86_64 => 16,
            Self::Aarch64 => 32,
        }
    }

    /// The DWARF number of the stack pointer.
    pub const fn sp(self) -> u16 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    /// The DWARF number of the frame pointer.
    pub const fn fp(self) -> u16 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// The DWARF number of the link register, where calls use one.
    pub const fn link(self) -> Option<u16> {
        match self {
            Self::X86_64 => None,
            Self::Aarch64 => Some(30),
        }
    }

    /// The registers that a C function preserves for its caller, apart from the stack pointer.
    pub const fn callee_saved(self) -> &'static [u16] {
        match self {
            Self::X86_64 => &[3, 6, 12, 13, 14, 15],
            Self::Aarch64 => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
        }
    }

    /// A saved return address without its pointer-authentication code.
    #[inline]
    pub const fn strip_return_address(self, address: Address) -> Address {
        match self {
            Self::X86_64 => address,
            // Linux maps nothing above 48 bits unless a program asks it to.
            Self::Aarch64 => Address(address.0 & ((1 << 48) - 1)),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "AArch64",
        })
    }
}

/// The general registers of a thread or a frame, by DWARF number. Any of them may be unknown.
#[derive(Clone, PartialEq, Eq)]
pub struct Registers {
    arch: Arch,
    known: u64,
    values: [u64; AARCH64_NAMES.len()],
}

impl Registers {
    /// A set with every register unknown.
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            known: 0,
            values: [0; AARCH64_NAMES.len()],
        }
    }

    /// A set with these DWARF numbers and values.
    pub fn of(arch: Arch, values: &[(u16, u64)]) -> Self {
        let mut registers = Self::new(arch);
        (values.iter()).for_each(|&(number, value)| registers.set(number, value));
        registers
    }

    /// Decodes consecutive 64-bit words, given the DWARF number of each.
    pub fn from_words(arch: Arch, numbers: impl IntoIterator<Item = u16>, bytes: &[u8]) -> Self {
        let mut registers = Self::new(arch);
        for (number, word) in numbers.into_iter().zip(bytes.as_chunks().0) {
            registers.set(number, u64::from_le_bytes(*word));
        }
        registers
    }

    /// Decodes the kernel's `user_regs_struct`, which both cores and ptrace use.
    pub(crate) fn from_user_regs(arch: Arch, bytes: &[u8]) -> Self {
        Self::from_words(arch, arch.user_regs(), bytes)
    }

    /// The processor that these registers belong to.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The value of a register, if it is known.
    pub fn get(&self, dwarf: u16) -> Option<u64> {
        let value = *self.values.get(usize::from(dwarf))?;
        (self.known >> dwarf & 1 == 1).then_some(value)
    }

    /// Records a value. Numbers that name no general register are ignored.
    pub fn set(&mut self, dwarf: u16, value: u64) {
        if usize::from(dwarf) < self.arch.register_names().len() {
            self.values[usize::from(dwarf)] = value;
            self.known |= 1 << dwarf;
        }
    }

    /// The known registers, as DWARF number and value.
    pub fn iter(&self) -> impl Iterator<Item = (u16, u64)> + '_ {
        (0..=self.arch.pc()).filter_map(|number| Some((number, self.get(number)?)))
    }

    /// The program counter.
    pub fn pc(&self) -> Option<Address> {
        self.get(self.arch.pc()).map(Address)
    }

    /// The stack pointer.
    pub fn sp(&self) -> Option<Address> {
        self.get(self.arch.sp()).map(Address)
    }

    /// The frame pointer.
    pub fn fp(&self) -> Option<Address> {
        self.get(self.arch.fp()).map(Address)
    }

    /// The link register, without its pointer-authentication code.
    pub fn link(&self) -> Option<Address> {
        Some(
            self.arch
                .strip_return_address(Address(self.get(self.arch.link()?)?)),
        )
    }

    /// Records the program counter.
    pub fn set_pc(&mut self, pc: Address) {
        self.set(self.arch.pc(), pc.0);
    }

    /// Records the stack pointer.
    pub fn set_sp(&mut self, sp: Address) {
        self.set(self.arch.sp(), sp.0);
    }

    /// Records the frame pointer.
    pub fn set_fp(&mut self, fp: Address) {
        self.set(self.arch.fp(), fp.0);
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.arch.register_names();
        f.debug_map()
            .entries(
                self.iter()
                    .map(|(number, value)| (names[usize::from(number)], Address(value))),
            )
            .finish()
    }
}
