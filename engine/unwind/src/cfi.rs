//! A module's unwind table, and the rules that it gives.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
    Vendor,
};
use jweft_target::{Address, Arch, Fault, Memory, Module, Registers};

/// Far above the table of any real library.
const MAX_TABLE_SIZE: u64 = 256 << 20;
const MAX_EXPRESSION_STEPS: u32 = 1000;

/// Why a table gives no caller.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(
        "no unwind table covers that code. If it is yours, build it with -fasynchronous-unwind-tables"
    )]
    Absent,
    #[error("its unwind table is damaged ({0})")]
    Damaged(gimli::Error),
    #[error("its unwind rule needs a register whose value is lost")]
    UnknownRegister,
}

impl From<gimli::Error> for Problem {
    fn from(error: gimli::Error) -> Self {
        match error {
            gimli::Error::NoUnwindInfoForAddress => Self::Absent,
            error => Self::Damaged(error),
        }
    }
}

/// `.eh_frame` and its index, copied from the target, which has them even when the file is gone.
pub(crate) struct Table {
    index: Vec<u8>,
    entries: Vec<u8>,
    bases: BaseAddresses,
    arch: Arch,
}

/// How to find the caller of the code at one address.
pub(crate) struct Rule {
    cfa: CfaRule<usize>,
    registers: Vec<(u16, RegisterRule<usize>)>,
    return_address: u16,
    encoding: Encoding,
    pub(crate) is_signal_frame: bool,
}

impl Table {
    pub(crate) fn read(module: &Module, memory: &Memory, arch: Arch) -> Result<Self, Problem> {
        let read = |start: Address, end: Address| {
            memory.bytes(start, (end - start).min(MAX_TABLE_SIZE) as usize)
        };
        let Some(place) = module.eh_frame_hdr() else {
            // Without its headers a module seems to have no table; the fault has the real cause.
            memory.u8(module.range().start)?;
            return Err(Problem::Absent);
        };
        let index = read(place.start, place.end)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(place.start.0);
        let start = Address(
            EhFrameHdr::new(&index, LittleEndian)
                .parse(&bases, 8)?
                .eh_frame_ptr()
                .direct()?,
        );
        // Nothing loaded gives the table's length, so take the rest of its segment.
        let segment = module
            .segments()
            .map(|(range, _)| range)
            .find(|range| range.contains(&start));
        let entries = read(start, segment.ok_or(Problem::Absent)?.end)?;
        Ok(Self {
            index,
            entries,
            bases: bases.set_eh_frame(start.0),
            arch,
        })
    }

    fn section(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut section = EhFrame::new(&self.entries, LittleEndian);
        if self.arch == Arch::Aarch64 {
            section.set_vendor(Vendor::AArch64);
        }
        section
    }

    pub(crate) fn rule(&self, instruction: Address) -> Result<Rule, Problem> {
        let section = self.section();
        let index = EhFrameHdr::new(&self.index, LittleEndian).parse(&self.bases, 8)?;
        let entry = match index.table() {
            Some(table) => {
                // gimli subtracts the two addresses unchecked.
                let offset = table
                    .lookup(instruction.0, &self.bases)?
                    .direct()?
                    .wrapping_sub(index.eh_frame_ptr().pointer());
                section.fde_from_offset(
                    &self.bases,
                    gimli::EhFrameOffset(offset as usize),
                    EhFrame::cie_from_offset,
                )?
            }
            None => {
                section.fde_for_address(&self.bases, instruction.0, EhFrame::cie_from_offset)?
            }
        };
        let mut context = UnwindContext::new();
        let row =
            entry.unwind_info_for_address(&section, &self.bases, &mut context, instruction.0)?;
        Ok(Rule {
            cfa: row.cfa().clone(),
            registers: row
                .registers()
                .map(|(register, rule)| (register.0, rule.clone()))
                .collect(),
            return_address: entry.cie().return_address_register().0,
            encoding: entry.cie().encoding(),
            is_signal_frame: entry.is_signal_trampoline(),
        })
    }

    /// The caller's registers; `None` at the thread's first frame.
    pub(crate) fn apply(
        &self,
        rule: &Rule,
        callee: &Registers,
        memory: &Memory,
    ) -> Result<Option<Registers>, Problem> {
        let rule_for = |number| {
            rule.registers
                .iter()
                .find(|(it, _)| *it == number)
                .map(|(_, rule)| rule)
        };
        if rule_for(rule.return_address) == Some(&RegisterRule::Undefined) {
            return Ok(None);
        }
        let known = |number| callee.get(number).ok_or(Problem::UnknownRegister);
        let evaluate =
            |expression, cfa| self.evaluate(expression, rule.encoding, cfa, callee, memory);
        let cfa = match &rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                Address(known(register.0)?).offset(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let recover = |number| match rule_for(number) {
            None | Some(RegisterRule::SameValue) => known(number),
            Some(RegisterRule::Offset(offset)) => Ok(memory.u64(cfa.offset(*offset))?),
            Some(RegisterRule::ValOffset(offset)) => Ok(cfa.offset(*offset).0),
            Some(RegisterRule::Register(other)) => known(other.0),
            Some(RegisterRule::Expression(expression)) => {
                Ok(memory.u64(evaluate(expression, Some(cfa))?)?)
            }
            Some(RegisterRule::ValExpression(expression)) => Ok(evaluate(expression, Some(cfa))?.0),
            Some(_) => Err(Problem::UnknownRegister),
        };
        let mut caller = Registers::new(self.arch);
        for &number in self.arch.callee_saved() {
            if let Ok(value) = recover(number) {
                caller.set(number, value);
            }
        }
        caller.set_sp(
            rule_for(self.arch.sp()).map_or(Ok(cfa), |_| recover(self.arch.sp()).map(Address))?,
        );
        let pc = self
            .arch
            .strip_return_address(Address(recover(rule.return_address)?));
        caller.set_pc(pc);
        Ok(Some(caller))
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: Encoding,
        cfa: Option<Address>,
        registers: &Registers,
        memory: &Memory,
    ) -> Result<Address, Problem> {
        const UNSUPPORTED: Problem = Problem::Damaged(gimli::Error::UnsupportedEvaluation);
        let mut evaluation = expression.get(&self.section())?.evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa.0);
        }
        let mut state = evaluation.evaluate()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(
                        registers.get(register.0).ok_or(Problem::UnknownRegister)?,
                    ))?,
                EvaluationResult::RequiresMemory {
                    address,
                    size: size @ ..=8,
                    ..
                } => {
                    let mut word = [0; 8];
                    memory.read(Address(address), &mut word[..size.into()])?;
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(word)))?
                }
                _ => return Err(UNSUPPORTED),
            };
        }
        match evaluation.result().first().map(|piece| &piece.location) {
            Some(Location::Address { address }) => Ok(Address(*address)),
            _ => Err(UNSUPPORTED),
        }
    }
}
