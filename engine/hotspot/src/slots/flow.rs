//! Which type each local variable has at a bytecode, from the stores on every path to it.
//!
//! The collector goes by the same flow, so a slot that is a reference here is one that it keeps up to date.

use jweft_model::Kind;

use crate::method::Handler;
use crate::opcode::*;

/// Locals times instructions visited. The largest method that a class file can hold stays beneath it in practice.
const MAX_WORK: usize = 200_000_000;

/// What a local holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    /// Nothing usable: it was never stored to, it is the second half of a long or double, or the paths disagree.
    Unset,
    /// Still the method's argument.
    Argument(Kind),
    Stored(Kind),
}

impl Local {
    /// The type as bytecodes see it, for which every small primitive is an int.
    fn computational(self) -> Option<Kind> {
        match self {
            Self::Unset => None,
            Self::Argument(Kind::Boolean | Kind::Byte | Kind::Char | Kind::Short) => {
                Some(Kind::Int)
            }
            Self::Argument(kind) | Self::Stored(kind) => Some(kind),
        }
    }

    fn join(self, other: Self) -> Self {
        match self.computational() {
            _ if self == other => self,
            Some(kind) if other.computational() == Some(kind) => Self::Stored(kind),
            _ => Self::Unset,
        }
    }
}

/// The types of the `…store` opcodes, in their order.
const STORES: [Kind; 5] = [
    Kind::Int,
    Kind::Long,
    Kind::Float,
    Kind::Double,
    Kind::Reference,
];

/// What one instruction does to locals and to control.
#[derive(Default)]
struct Effect {
    store: Option<(usize, Kind)>,
    /// Offsets from the instruction to those that may follow it.
    next: Vec<i64>,
}

/// Gives the class file's opcode for one in memory, if it is known.
pub type Standard<'a> = &'a dyn Fn(u8) -> Option<u8>;

fn effect(code: &[u8], at: usize, standard: Standard) -> Option<Effect> {
    let byte = |offset: usize| code.get(at + offset).copied();
    let short = |offset: usize| Some([byte(offset)?, byte(offset + 1)?]);
    let int = |offset: usize| <[u8; 4]>::try_from(code.get(at + offset..at + offset + 4)?).ok();
    let jump = || short(1).map(|bytes| i64::from(i16::from_be_bytes(bytes)));
    let far = |offset| int(offset).map(|bytes| i64::from(i32::from_be_bytes(bytes)));
    let plain = |length: i64| {
        Some(Effect {
            store: None,
            next: vec![length],
        })
    };
    let store = |index: usize, kind: u8, length| {
        Some(Effect {
            store: Some((index, STORES[usize::from(kind)])),
            next: vec![length],
        })
    };
    let branch = |next: Vec<i64>| Some(Effect { store: None, next });
    // A switch's operands start on a multiple of four.
    let table = 4 - at % 4;
    match standard(byte(0)?)? {
        opcode @ ISTORE..=ASTORE => store(byte(1)?.into(), opcode - ISTORE, 2),
        opcode @ ISTORE_0..=ASTORE_3 => {
            store(((opcode - ISTORE_0) % 4).into(), (opcode - ISTORE_0) / 4, 1)
        }
        // A subroutine returns to the next instruction, so a jump to one counts as conditional.
        IFEQ..=IF_ACMPNE | IFNULL | IFNONNULL | JSR => branch(vec![3, jump()?]),
        GOTO => branch(vec![jump()?]),
        GOTO_W => branch(vec![far(1)?]),
        JSR_W => branch(vec![5, far(1)?]),
        RET | IRETURN..=RETURN | ATHROW => branch(Vec::new()),
        TABLESWITCH => {
            let cases = usize::try_from(far(table + 8)? - far(table + 4)? + 1).ok()?;
            branch(
                (0..cases)
                    .map(|case| far(table + 12 + 4 * case))
                    .chain([far(table)])
                    .collect::<Option<_>>()?,
            )
        }
        LOOKUPSWITCH => {
            let cases = usize::try_from(far(table + 4)?).ok()?;
            branch(
                (0..cases)
                    .map(|case| far(table + 12 + 8 * case))
                    .chain([far(table)])
                    .collect::<Option<_>>()?,
            )
        }
        WIDE => match byte(1)? {
            opcode @ ISTORE..=ASTORE => {
                store(u16::from_be_bytes(short(2)?).into(), opcode - ISTORE, 4)
            }
            IINC => plain(6),
            RET => branch(Vec::new()),
            _ => plain(4),
        },
        BIPUSH | LDC | ILOAD..=ALOAD | NEWARRAY => plain(2),
        SIPUSH | LDC_W | LDC2_W | IINC | GETSTATIC..=INVOKESTATIC => plain(3),
        NEW | ANEWARRAY | CHECKCAST | INSTANCEOF => plain(3),
        MULTIANEWARRAY => plain(4),
        INVOKEINTERFACE | INVOKEDYNAMIC => plain(5),
        _ => plain(1),
    }
}

/// The instructions that may follow the one at `at`, exceptions aside. `None` if it makes no sense.
pub fn successors(code: &[u8], at: usize, standard: Standard) -> Option<Vec<usize>> {
    let offsets = effect(code, at, standard)?.next.into_iter();
    offsets
        .map(|offset| usize::try_from(at as i64 + offset).ok())
        .collect()
}

/// The locals just before the instruction at `bci`, given those on entry. `None` if the code can't be followed there.
pub fn locals_at(
    code: &[u8],
    standard: Standard,
    handlers: &[Handler],
    entry: Vec<Local>,
    bci: u32,
) -> Option<Vec<Local>> {
    let cost = entry.len() + handlers.len() + 1;
    let mut states: Vec<Option<Vec<Local>>> = vec![None; code.len()];
    *states.first_mut()? = Some(entry);
    let (mut pending, mut work) = (vec![0], 0);
    while let Some(at) = pending.pop() {
        let before = states[at].clone()?;
        let effect = effect(code, at, standard)?;
        let mut after = before.clone();
        if let Some((index, kind)) = effect.store {
            after
                .get_mut(index..index + kind.slots())?
                .fill(Local::Unset);
            after[index] = Local::Stored(kind);
            if let Some(half) = after[..index]
                .last_mut()
                .filter(|local| local.computational().is_some_and(|kind| kind.slots() == 2))
            {
                *half = Local::Unset;
            }
        }
        let thrown = handlers
            .iter()
            .filter(|handler| handler.covers.contains(&(at as u32)))
            .map(|handler| (i64::from(handler.bci), &before));
        for (target, state) in effect
            .next
            .iter()
            .map(|offset| (at as i64 + offset, &after))
            .chain(thrown)
        {
            work += cost;
            let target = usize::try_from(target).ok().filter(|_| work < MAX_WORK)?;
            let known = states.get_mut(target)?;
            let joined = known.as_ref().map_or_else(
                || state.clone(),
                |old| old.iter().zip(state).map(|(a, b)| a.join(*b)).collect(),
            );
            if known.as_ref() != Some(&joined) {
                *known = Some(joined);
                pending.push(target);
            }
        }
    }
    states.into_iter().nth(bci as usize)?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::Local::{Argument, Stored, Unset};
    use super::*;

    #[test]
    fn a_slot_that_two_paths_fill_differently_is_unset_where_they_meet() {
        // 0 iload_0; 1 ifeq 9; 4 aconst_null; 5 astore_1; 6 goto 11; 9 iconst_0; 10 istore_1; 11 return
        let code = [26, 153, 0, 8, 1, 76, 167, 0, 5, 3, 60, 177];
        let at = |bci| locals_at(&code, &Some, &[], vec![Argument(Kind::Boolean), Unset], bci);
        assert_eq!(
            at(6),
            Some(vec![Argument(Kind::Boolean), Stored(Kind::Reference)])
        );
        assert_eq!(at(11), Some(vec![Argument(Kind::Boolean), Unset]));
    }

    #[test]
    fn storing_into_half_of_a_long_ends_it() {
        // iconst_0; istore_1; return
        assert_eq!(
            locals_at(
                &[3, 60, 177],
                &Some,
                &[],
                vec![Argument(Kind::Long), Unset],
                2
            ),
            Some(vec![Unset, Stored(Kind::Int)])
        );
    }

    #[test]
    fn a_handler_sees_only_what_was_stored_before_its_whole_range() {
        // 0 iconst_0; 1 istore_0; 2 iconst_0; 3 istore_1; 4 return; 5 athrow
        let handlers = [Handler {
            covers: 2..5,
            bci: 5,
        }];
        assert_eq!(
            locals_at(
                &[3, 59, 3, 60, 177, 191],
                &Some,
                &handlers,
                vec![Unset; 2],
                5
            ),
            Some(vec![Stored(Kind::Int), Unset])
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_give_every_local_or_no_answer(code in prop::collection::vec(any::<u8>(), 0..64), bci in 0u32..8) {
            prop_assert!(locals_at(&code, &Some, &[], vec![Unset; 4], bci).is_none_or(|locals| locals.len() == 4));
        }
    }
}
