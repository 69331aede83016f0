//! Instances and bytes by class.

use std::cmp::Reverse;
use std::rc::Rc;

use jweft_model::{Class, Measured, Object, Reach, Result, STACK_CHUNK, StackId, Thread};
use rustc_hash::FxHashMap;

use super::graph::likeness;
use super::references::Strength;
use super::sums;
use super::trace::Wanted;
use crate::{Brief, Session};

/// Frozen frames that are less than one part in this many of the heap are not worth a look at the threads.
const LEAST_SHARE: u64 = 100;
/// The characters that are shown of a string in a list of instances.
const TEXT_LENGTH: usize = 80;

/// The instances of one class.
pub struct ClassUse {
    /// Its name. Two loaders may each have a class of one name. Untrusted text.
    pub class: Rc<str>,
    /// For a lambda's class, the method that it runs. Untrusted text.
    pub lambda: Option<String>,
    /// How many there are.
    pub instances: u64,
    /// Their own size, without what they refer to.
    pub bytes: u64,
}

/// The virtual threads that have one stack.
pub struct FrozenStacks {
    /// How many.
    pub threads: usize,
    /// The heap that their frames take.
    pub bytes: u64,
    /// The oldest.
    pub example: Thread,
}

/// What fills a heap. Each list has the largest first.
pub struct Histogram {
    /// Every class that has an instance.
    pub classes: Vec<ClassUse>,
    /// Whose the stack chunks are, if they are many.
    pub stacks: Vec<FrozenStacks>,
}

/// Says whether a class's name is one of those sought.
type Names<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// The instances and the bytes of each class.
type Sums = FxHashMap<Class, (u64, u64)>;

#[inline]
fn add(sums: &mut Sums, class: Class, (instances, bytes): (u64, u64)) {
    // A lookup alone is far cheaper than an entry.
    let sum = match sums.get_mut(&class) {
        Some(sum) => sum,
        None => sums.entry(class).or_default(),
    };
    *sum = (sum.0 + instances, sum.1.saturating_add(bytes));
}

impl Session {
    /// Visits the objects that belong in a heap dump: all, less any dead ones whose references may dangle.
    pub fn sound_objects(&self, visit: &mut dyn FnMut(Object, Class) -> Result<()>) -> Result<()> {
        let heap = self.vm().heap();
        let live = (self.vm().leaves_dangling_references())
            .then(|| self.reachable(Strength::Weak, &|_, _| true));
        let missing = "dead objects are among the live ones";
        let Some(live) = self
            .warnings()
            .survive(missing, live.transpose())?
            .flatten()
        else {
            return heap.objects(visit);
        };
        let mut objects = Vec::new();
        for page in live.pages() {
            heap.memory().check_cancelled()?;
            page.append_to(&mut objects);
            (objects.drain(..)).try_for_each(|it| visit(it, heap.class_of(it)?))?;
        }
        Ok(())
    }

    /// Counts the objects or, with `only_live`, those that a collection would leave. The largest class comes first.
    pub fn class_uses(&self, only_live: bool) -> Result<Vec<ClassUse>> {
        let (heap, mut sums) = (self.vm().heap(), Sums::default());
        let sum_up = |part: &mut Sums, objects: &[Measured]| {
            (objects.iter()).for_each(|it| add(part, it.class, (1, it.size)))
        };
        let take = |part: Sums| (part.into_iter()).for_each(|it| add(&mut sums, it.0, it.1));
        if only_live {
            let live = self.reachable(Strength::Soft, &|_, _| true)?;
            sums::of_set(self, &live, sum_up, take)?;
        } else {
            sums::of_heap(self, sum_up, take)?;
        }
        let mut classes = Vec::new();
        for (class, (instances, bytes)) in sums {
            let name = self
                .warnings()
                .survive("a class's name is missing", heap.name_of(class))?;
            let lambda = self.lambda_name(class)?;
            let class = name.unwrap_or_else(|| format!("the class at {}", class.address()).into());
            classes.push(ClassUse {
                class,
                lambda,
                instances,
                bytes,
            });
        }
        classes.sort_by(|a, b| (b.bytes, &a.class).cmp(&(a.bytes, &b.class)));
        Ok(classes)
    }

    /// [`Session::class_uses`], with the owners of the stack chunks.
    pub fn histogram(&self, only_live: bool) -> Result<Histogram> {
        let classes = self.class_uses(only_live)?;
        let total: u64 = classes.iter().map(|it| it.bytes).sum();
        let has_many = classes
            .iter()
            .any(|it| &*it.class == STACK_CHUNK && it.bytes * LEAST_SHARE >= total);
        let stacks = if has_many {
            self.frozen_stacks()?
        } else {
            Vec::new()
        };
        Ok(Histogram { classes, stacks })
    }

    fn frozen_stacks(&self) -> Result<Vec<FrozenStacks>> {
        let mut by_stack = FxHashMap::<Option<StackId>, FrozenStacks>::default();
        let mut likeness = likeness(self.vm().stacks());
        for thread in self
            .threads(Reach::Alive, &|it| it.is_virtual)?
            .iter()
            .filter(|it| it.stack_bytes > 0)
        {
            let new = || FrozenStacks {
                threads: 0,
                bytes: 0,
                example: thread.clone(),
            };
            let group = by_stack.entry(likeness(thread)).or_insert_with(new);
            (group.threads, group.bytes) = (group.threads + 1, group.bytes + thread.stack_bytes);
            if thread.id < group.example.id {
                group.example = thread.clone();
            }
        }
        let mut all = Vec::from_iter(by_stack.into_values());
        all.sort_by_key(|it| (Reverse(it.bytes), it.example.id));
        Ok(all)
    }

    /// The instances of the classes whose names are `wanted`, in the order of their addresses.
    pub fn instances(&self, wanted: Names, only_live: bool) -> Result<Vec<Object>> {
        let is_wanted = |session: &Session, class| session.is_named(class, wanted);
        self.instances_of(&is_wanted, only_live)
    }

    /// [`Session::instances`] for a user's pattern, which may also name a lambda by the method that it runs.
    pub fn instances_shown_as(&self, wanted: Names, only_live: bool) -> Result<Vec<Object>> {
        let is_wanted = |session: &Session, class| {
            session.is_named(class, wanted)
                || matches!(session.lambda_name(class), Ok(Some(it)) if wanted(&it))
        };
        self.instances_of(&is_wanted, only_live)
    }

    fn is_named(&self, class: Class, wanted: Names) -> bool {
        self.vm().heap().name_of(class).is_ok_and(|it| wanted(&it))
    }

    /// The instances of the `wanted` classes, in the order of their addresses.
    pub(crate) fn instances_of(&self, wanted: Wanted, only_live: bool) -> Result<Vec<Object>> {
        if only_live {
            return Ok(self.reachable(Strength::Soft, wanted)?.to_vec());
        }
        let (mut verdicts, mut found) = (FxHashMap::default(), Vec::new());
        self.vm().heap().objects(&mut |object, class| {
            let is_wanted = verdicts.entry(class).or_insert_with(|| wanted(self, class));
            found.extend(is_wanted.then_some(object));
            Ok(())
        })?;
        found.sort_unstable();
        Ok(found)
    }

    /// What each of some objects is, and its size.
    pub fn briefs(&self, objects: &[Object]) -> Result<Vec<(Brief, u64)>> {
        let (heap, mut shown) = (self.vm().heap(), Vec::new());
        for &object in objects {
            heap.memory().check_cancelled()?;
            let read = Brief::read(self, object, TEXT_LENGTH)
                .and_then(|it| Ok((it, heap.size_of(object)?)));
            shown.extend(self.warnings().survive("an instance is missing", read)?);
        }
        Ok(shown)
    }
}
