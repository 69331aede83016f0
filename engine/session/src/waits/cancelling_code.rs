//! The code that cancels: ahead of a stack, or after it has read a field.
//!
//! Bytecode is read without its operands, so a method that reads a field and later cancels anything is taken to cancel
//! what is in that field.

use std::rc::Rc;

use jweft_model::{Class, Code, Field, Mention, Result, StackId, Stacks, Vm, frames};
use jweft_recognisers::kotlin::library_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::channels::outermost;
use super::code_index::{CodeIndex, MethodKey};

/// The methods that are searched for reads of fields.
const MOST_METHODS: usize = 200_000;
/// How the names of methods begin that end what an object does.
const ENDINGS: &str = "abort cancel clean clear close destroy dispose exit finish halt kill quit release reset \
    restart shutdown stop terminate";

/// The loaded classes, by name.
type Classes = FxHashMap<Rc<str>, Class>;

/// A field that leads to a job.
pub struct Kept {
    /// The class of the object that has it, or that declares it if it is static.
    pub class: Class,
    pub field: Field,
}

fn cancels(call: &Mention) -> bool {
    call.name.starts_with("cancel")
        || &*call.name == "completeExceptionally" && call.class.ends_with(".CompletableJob")
}

/// Whether a call cancels, or hands a job or a scope to a lambda that has never run, whose code can't be read.
fn may_cancel(call: &Mention, classes: &Classes) -> bool {
    let takes = |class| call.descriptor.contains(class);
    cancels(call)
        || &*call.name == "<init>"
            && takes("/Continuation;)")
            && [
                "/Job;",
                "/CompletableJob;",
                "/Deferred;",
                "/CoroutineScope;",
            ]
            .into_iter()
            .any(takes)
            && !classes.contains_key(&call.class)
}

/// Whether a call hands a scope to the library for new work, as `launch`, `produce` and `stateIn` do.
fn starts_in_scope(call: &Mention) -> bool {
    library_name(&call.class).is_some_and(|it| it != "CoroutineScopeKt")
        && (call.descriptor.split(')').next()).is_some_and(|it| it.contains("/CoroutineScope;"))
}

/// Whether a stack has code left to run that cancels something.
pub fn will_cancel(
    code: &CodeIndex,
    classes: &Classes,
    stacks: &Stacks,
    stack: StackId,
) -> Result<bool> {
    // `collectLatest` and its like cancel the work on one value when the next comes.
    let takes_latest = |class: &str| {
        library_name(class)
            .is_some_and(|it| it.starts_with("flow.internal.ChannelFlowTransformLatest"))
    };
    if stacks
        .frames(stack)
        .any(|it| takes_latest(&stacks.method_of(it).class))
    {
        return Ok(true);
    }
    for site in code.sites(stack, usize::MAX)? {
        let ahead = site.body.code.calls().filter(|it| site.will_reach(it.bci));
        if code.leads_to(ahead, |it| may_cancel(it, classes))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What a field and its getters have in common: `job` for `job$delegate`, `getJob` and `access$getJob$p`.
fn property(name: &str) -> String {
    let name = name.trim_start_matches("access$");
    let name = name.strip_prefix("get").unwrap_or(name);
    let mut parts = name.split('$').filter(|it| !it.is_empty());
    parts.next().unwrap_or_default().to_lowercase()
}

fn is_getter(name: &str, descriptor: &str) -> bool {
    (descriptor.starts_with("()") || name.starts_with("access$get")) && descriptor.ends_with(';')
}

/// The first two parts of a class's package. Only code that shares them is likely to name its fields.
fn project(class: &str) -> &str {
    let end = class.match_indices('.').take(2).last();
    &class[..end.map_or(0, |it| it.0)]
}

/// Whether a method is the body of a lambda that was written in another, as Kotlin and Java name them.
fn is_lambda_of(lambda: &str, method: &str) -> bool {
    let rest = lambda.trim_start_matches("lambda$").strip_prefix(method);
    rest.is_some_and(|it| it.starts_with('$'))
}

/// Whether a method looks like `stop()`.
fn is_ending(method: &Code) -> bool {
    let name = method.name.to_lowercase();
    let is_plain = method.descriptor.starts_with("()")
        || method
            .descriptor
            .starts_with("(Lkotlin/coroutines/Continuation;)");
    is_plain
        && ENDINGS
            .split(' ')
            .any(|it| name.trim_start_matches("on").starts_with(it))
}

/// Seeks the code that cancels what fields hold.
pub struct FieldSearch<'s, 'a> {
    pub vm: &'s dyn Vm,
    pub code: &'s CodeIndex<'a>,
    pub classes: &'s Classes,
    /// The methods that only the stuck are in, each with the bytecode that they will not get past.
    pub stuck_at: FxHashMap<MethodKey, u32>,
}

impl FieldSearch<'_, '_> {
    /// Whether some code may cancel what is in each of these fields. `None` if not all code could be searched.
    pub fn run(&self, kept: &[Kept]) -> Result<Option<Vec<bool>>> {
        let (heap, mut verdicts) = (self.vm.heap(), vec![false; kept.len()]);
        let (mut classes, mut projects) = (FxHashSet::default(), FxHashSet::default());
        let mut by_property = FxHashMap::<_, Vec<_>>::default();
        for (index, it) in kept.iter().enumerate() {
            let same = by_property.entry(property(&it.field.name)).or_default();
            same.push(index);
            for (class, info) in heap.ancestry(it.class)? {
                if !frames::is_library(&info.name) {
                    classes.insert(class);
                    projects.insert(project(&info.name).to_owned());
                    verdicts[index] |= self.may_cancel_unseen(class, &info.name, &it.field)?;
                }
            }
        }
        let is_near = |name: &str| {
            projects.contains(project(name)) && !name.starts_with('[') && !frames::is_library(name)
        };
        let near = self.classes.iter().filter(|it| is_near(it.0));
        let others = Vec::from_iter(near.map(|it| *it.1).filter(|it| !classes.contains(it)));
        let mut searched = 0;
        for class in classes.into_iter().chain(others) {
            if !verdicts.contains(&false) {
                break;
            }
            heap.memory().check_cancelled()?;
            let methods = self.vm.code(class, None)?;
            searched += methods.len();
            if searched > MOST_METHODS {
                return Ok(None);
            }
            for method in &methods {
                for (position, read) in method.mentions.iter().enumerate() {
                    for &index in by_property.get(&property(&read.name)).into_iter().flatten() {
                        verdicts[index] = verdicts[index]
                            || self.reads(class, read, &kept[index])?
                                && self.is_read_to_cancel(class, &methods, method, position)?;
                    }
                }
            }
        }
        Ok(self.code.is_whole().then_some(verdicts))
    }

    /// Whether a mention that has a field's [`property`] reads that field, and not its namesake in another class.
    fn reads(&self, reader: Class, read: &Mention, kept: &Kept) -> Result<bool> {
        let heap = self.vm.heap();
        let is_read = match read.is_call() {
            true => is_getter(&read.name, &read.descriptor),
            false => read.name == kept.field.name,
        };
        // A lambda's class need not have the name by which its code knows it.
        let is_captured =
            reader == kept.class && !read.is_call() && read.class.contains("$$Lambda");
        if !is_read
            || is_captured
            || (heap.ancestry(kept.class)?.iter()).any(|it| it.1.name == read.class)
        {
            return Ok(is_read);
        }
        // A getter may also be an interface's or a companion's.
        match self.classes.get(&read.class) {
            Some(&class) if read.is_call() && !frames::is_library(&read.class) => {
                let is_other =
                    |it: &Field| !it.is_static || property(&it.name) == property(&read.name);
                let has_getter = has_method(self.vm, kept.class, &read.name)?;
                let is_companions = kept.field.is_static
                    && outermost(&read.class) == outermost(&heap.name_of(kept.class)?);
                Ok(
                    (has_getter || is_companions)
                        && !heap.class(class)?.fields.iter().any(is_other),
                )
            }
            _ => Ok(false),
        }
    }

    /// Whether a cancellation follows the read at `position`: in that method or, if that returns an object, in a caller
    /// in its class.
    fn is_read_to_cancel(
        &self,
        class: Class,
        siblings: &[Code],
        method: &Code,
        position: usize,
    ) -> Result<bool> {
        let (read, rest) = (&method.mentions[position], &method.mentions[position + 1..]);
        let mut on_line = rest.iter().take_while(|it| it.line == read.line);
        let first_use = on_line.find(|it| it.is_call() && (starts_in_scope(it) || cancels(it)));
        // A scope that is read to launch a coroutine is not read to be cancelled.
        if first_use.is_some_and(starts_in_scope) {
            return Ok(false);
        }
        if self.cancels_after(class, siblings, method, position)? {
            return Ok(true);
        }
        // The calls of a getter are reads themselves.
        if !method.descriptor.ends_with(';') || property(&method.name) == property(&read.name) {
            return Ok(false);
        }
        for caller in siblings {
            let is_its =
                |it: &Mention| it.name == method.name && it.descriptor == method.descriptor;
            if let Some(position) = caller.mentions.iter().position(is_its)
                && self.cancels_after(class, siblings, caller, position)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a method, or a lambda in it, cancels after the read at `position`.
    fn cancels_after(
        &self,
        class: Class,
        siblings: &[Code],
        method: &Code,
        position: usize,
    ) -> Result<bool> {
        let key = (class, method.name.clone(), method.descriptor.clone());
        let end = self.stuck_at.get(&key).copied().unwrap_or(u32::MAX);
        let (read, rest) = (&method.mentions[position], &method.mentions[position + 1..]);
        let later = || rest.iter().filter(|it| it.is_call() && it.bci < end);
        if read.bci >= end {
            return Ok(false);
        }
        let lambdas = siblings
            .iter()
            .filter(|it| is_lambda_of(&it.name, &method.name));
        let mut calls = Vec::from_iter(later().chain(lambdas.flat_map(Code::calls)).cloned());
        let name = self.vm.heap().name_of(class)?;
        for made in later().filter(|it| makes_lambda(&name, method, it)) {
            let Some(&lambda) = self.classes.get(&made.class) else {
                return Ok(true);
            };
            calls.extend((self.vm.code(lambda, None)?.iter().flat_map(Code::calls)).cloned());
        }
        (self.code).leads_to(calls.iter(), |it| may_cancel(it, self.classes))
    }

    /// Whether a class may cancel what is in a field although none of its code reads that and cancels. It may be a
    /// scope that cancels itself. Or it has a lambda that could read the field and has never run, so that it is not
    /// loaded: one that is given the object or, for a static field, one in a method like `stop()`.
    fn may_cancel_unseen(&self, class: Class, name: &str, field: &Field) -> Result<bool> {
        let methods = self.vm.code(class, None)?;
        let is_of_scope =
            |call: &Mention| cancels(call) && call.class.contains(".CoroutineScopeKt");
        if !field.is_static
            && is_scope(self.vm, class)?
            && (self.code).leads_to(methods.iter().flat_map(Code::calls), is_of_scope)?
        {
            return Ok(true);
        }
        let has_getter = methods.iter().any(|it| {
            is_getter(&it.name, &it.descriptor) && property(&it.name) == property(&field.name)
        });
        let own_type = format!("L{};", name.replace('.', "/"));
        let could_read = |method: &Code, made: &Mention| match field.is_static {
            true => is_ending(method),
            false => made.descriptor.contains(&own_type),
        };
        Ok(has_getter
            && methods.iter().any(|method| {
                method.calls().any(|it| {
                    makes_lambda(name, method, it)
                        && !self.classes.contains_key(&it.class)
                        && could_read(method, it)
                })
            }))
    }
}

/// Whether a call in a method of `class` makes an object of a nested class, other than that method's own frame.
fn makes_lambda(class: &str, method: &Code, call: &Mention) -> bool {
    let is_frame = |it: &Mention| it.class == call.class && &*it.name == "label";
    &*call.name == "<init>"
        && call.class.contains('$')
        && outermost(&call.class) == outermost(class)
        && !method.mentions.iter().any(is_frame)
}

/// Whether one of the application's classes implements `CoroutineScope`.
pub fn is_scope(vm: &dyn Vm, class: Class) -> Result<bool> {
    has_method(vm, class, "getCoroutineContext")
}

/// Whether a class has a method of this name that is the application's.
fn has_method(vm: &dyn Vm, class: Class, name: &str) -> Result<bool> {
    for (class, info) in vm.heap().ancestry(class)? {
        if !frames::is_library(&info.name) && !vm.code(class, Some(name))?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
