//! Finds whose stack contains an address, or refers to it.

use std::rc::Rc;

use jweft_analysis::{Filter, Selection};
use jweft_model::{
    Activation, Detail, FrameId, Location, Object, Result, Slot, Stacks, Thread, Value,
};
use jweft_target::Address;

use crate::{DamagedSlots, Session, SlotValue};

/// Bytes in a slot.
const WORD: u64 = 8;

/// How a thread stands to the address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// The address is the thread's own object, continuation or structure.
    Is,
    /// The address lies in the stack.
    Contains,
    /// A slot holds the address.
    Refers,
}

/// One place where the address was found.
pub struct Match {
    /// How it was found.
    pub relation: Relation,
    /// In whose stack.
    pub thread: Thread,
    /// In which Java frame, if in any.
    pub frame: Option<MatchedFrame>,
}

/// The frame of a [`Match`].
pub struct MatchedFrame {
    /// Its number in `cstack`; for a hidden frame, in `cstack --hidden`.
    pub depth: usize,
    /// The frame.
    pub id: FrameId,
    /// The slot that holds the address, or lies at it.
    pub slot: Option<SlotValue>,
}

/// What a search found.
pub struct Searched {
    /// The frames that the matches refer to.
    pub stacks: Rc<Stacks>,
    /// How many threads were searched.
    pub threads: usize,
    /// The matches within the limit.
    pub matches: Vec<Match>,
    /// How many there are in all.
    pub found: usize,
    /// If there are none and no object starts at the address, what is there.
    pub no_object: Option<String>,
}

struct Search<'a> {
    session: &'a Session,
    address: Address,
    hidden: bool,
    limit: usize,
    result: Searched,
    in_a_frame: bool,
    damage: DamagedSlots,
}

impl Session {
    /// Searches the stacks of the threads that pass, and keeps the first `limit` matches.
    pub fn search(&self, address: Address, filter: &Filter, limit: usize) -> Result<Searched> {
        let ((threads, _), stacks) = (self.selected_threads(filter, None)?, self.vm().stacks());
        let selection = Selection::new(&threads, stacks, filter, None);
        selection.report_incomplete(self.warnings());
        let mut search = Search {
            session: self,
            address,
            hidden: filter.hidden(),
            limit,
            result: Searched {
                stacks: stacks.clone(),
                threads: selection.len(),
                matches: Vec::new(),
                found: 0,
                no_object: None,
            },
            in_a_frame: false,
            damage: DamagedSlots::default(),
        };
        self.each(&selection, "searching stacks", |_, it| search.thread(it))?;
        if !search.in_a_frame {
            search.os_stacks(&selection, filter)?;
        }
        search.damage.report(self.warnings());
        if search.result.found == 0 {
            search.result.no_object = self
                .vm()
                .heap()
                .object_at(address)
                .err()
                .map(|it| it.to_string());
        }
        Ok(search.result)
    }
}

impl Search<'_> {
    fn add(
        &mut self,
        relation: Relation,
        thread: &Thread,
        frame: impl FnOnce() -> Result<Option<MatchedFrame>>,
    ) -> Result<()> {
        self.result.found += 1;
        if self.result.matches.len() < self.limit {
            self.result.matches.push(Match {
                relation,
                thread: thread.clone(),
                frame: frame()?,
            });
        }
        Ok(())
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        let (session, address) = (self.session, self.address);
        let objects = [thread.object, thread.continuation].map(|it| it.map(Object::address));
        if objects.contains(&Some(address)) || thread.structure == Some(address) {
            self.add(Relation::Is, thread, || Ok(None))?;
        }
        let (stacks, walk) = (
            session.vm().stacks(),
            session.vm().walk(thread, Detail::Slots),
        );
        self.damage.add(thread, &walk);
        let mut count = 0;
        let shown_above = Vec::from_iter(walk.activations.iter().map(|activation| {
            let above = count;
            count += usize::from(self.hidden || !stacks.frame(activation.frame).hidden);
            above
        }));
        let frame = |index: usize, slot: Option<&Slot>| {
            let id = walk.activations[index].frame;
            Ok(Some(MatchedFrame {
                depth: if stacks.frame(id).hidden {
                    index
                } else {
                    shown_above[index]
                },
                id,
                slot: slot
                    .map(|slot| SlotValue::read(session, slot))
                    .transpose()?,
            }))
        };
        let slots = || {
            let frames = walk.activations.iter().enumerate();
            frames.flat_map(|(index, frame)| frame.slots.iter().map(move |slot| (index, slot)))
        };

        // Frames overlap where arguments are passed, and inlined ones share their memory, so a slot decides first.
        let covers = |frame: &Activation| {
            frame
                .extent
                .as_ref()
                .is_some_and(|it| it.contains(&address))
        };
        let starts_at = |start| slots().find(|(_, slot)| slot.location == Location::Memory(start));
        let home = starts_at(address).or_else(|| starts_at(Address(address.0 & !(WORD - 1))));
        if let Some(index) =
            (home.map(|(index, _)| index)).or_else(|| walk.activations.iter().position(covers))
        {
            self.in_a_frame = true;
            self.add(Relation::Contains, thread, || {
                frame(index, home.map(|(_, slot)| slot))
            })?;
        }
        for (index, slot) in slots().filter(|(_, slot)| holds(slot, address)) {
            self.add(Relation::Refers, thread, || frame(index, Some(slot)))?;
        }
        Ok(())
    }

    /// Looks in the parts of stacks that no Java frame takes.
    fn os_stacks(&mut self, selection: &Selection, filter: &Filter) -> Result<()> {
        let known = self.session.vm().os_stacks();
        let known = self
            .session
            .warnings()
            .survive("the OS threads' stacks were not searched", known)?;
        for stack in known.into_iter().flatten() {
            let mut ranges =
                (stack.range.iter()).chain(stack.java_stack.iter().map(|java| &java.range));
            if !ranges.any(|range| range.contains(&self.address)) {
                continue;
            }
            let owners = selection
                .iter()
                .filter(|it| it.os_tid() == Some(stack.os_tid));
            match owners.min_by_key(|thread| thread.is_virtual) {
                Some(thread) => self.add(Relation::Contains, thread, || Ok(None))?,
                None if filter.narrows() => {}
                None => {
                    let thread = Thread::of_os(stack.os_tid, stack.name.unwrap_or_default());
                    self.add(Relation::Contains, &thread, || Ok(None))?;
                }
            }
        }
        Ok(())
    }
}

/// A `long` counts, since that is how Java code holds a native pointer.
fn holds(slot: &Slot, address: Address) -> bool {
    match slot.value {
        Ok(Value::Reference(Some(object))) => object.address() == address,
        Ok(Value::Long(value)) => value as u64 == address.0,
        Ok(Value::Raw(value)) => value == address.0,
        _ => false,
    }
}
