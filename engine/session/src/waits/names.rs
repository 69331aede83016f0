//! Names resources as their program does: by the field that holds one, the map of a bin, or the class being loaded.

use std::cmp::Reverse;

use jweft_classlib::ObjectRef;
use jweft_model::{Object, Result, StackId, frames};
use jweft_recognisers::brief_text;
use jweft_snapshot::{Remark, ResourceKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::CodeIndex;

/// The resources that are named, and how many of them for the waiters of one stack.
const MOST: usize = 300;
const OF_ONE_STACK: usize = 20;
/// The frames, the JDK's aside, whose objects and static fields are searched.
const FRAMES: usize = 3;
/// How far, and through how many objects, that search goes.
const REACH: (usize, usize) = (4, 600);
const MAP: &str = "java.util.concurrent.ConcurrentHashMap";

impl<'a> GraphBuilder<'a> {
    pub fn name_resources(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        self.find_unread_output();
        // Each resource's first waiter, and how many it has.
        let mut waited = FxHashMap::<usize, (usize, usize)>::default();
        let (holds, mut by_stack) = (self.holders(), FxHashMap::<StackId, usize>::default());
        for thread in 0..self.graph.thread_count() {
            let Some((edge, stack)) = self.graph.edge(thread).zip(self.graph.thread(thread).stack)
            else {
                continue;
            };
            if let Some(known) = waited.get_mut(&edge.resource) {
                known.1 += 1;
                continue;
            }
            let count = by_stack.entry(stack).or_default();
            *count += 1;
            if *count <= OF_ONE_STACK {
                waited.insert(edge.resource, (thread, 1));
            }
        }
        let mut waited = Vec::from_iter(waited);
        waited
            .sort_by_key(|&(resource, (thread, count))| (!holds[thread], Reverse(count), resource));
        for (index, (thread, _)) in waited.into_iter().take(MOST) {
            let resource = &self.graph.resources[index];
            let has_field = !matches!(
                resource.kind,
                ResourceKind::Carriers | ResourceKind::ClassInit | ResourceKind::Join
            );
            if let Some(object) = resource
                .key
                .object()
                .filter(|_| has_field && resource.facts().name.is_none())
            {
                self.name_resource(code, index, object, thread)?;
            }
            if let Some(executor) = self.graph.resources[index]
                .behind
                .filter(|&it| self.graph.resources[it].facts().field.is_none())
            {
                let field = self.graph.resources[executor]
                    .key
                    .object()
                    .map(|it| self.field_holding(code, it, thread));
                self.graph.resources[executor].facts_mut().field = field.transpose()?.flatten();
            }
        }
        Ok(())
    }

    fn name_resource(
        &mut self,
        code: &CodeIndex<'a>,
        index: usize,
        mut object: Object,
        waiter: usize,
    ) -> Result<()> {
        let (stacks, mut name) = (self.vm.stacks(), None);
        let stack = self.graph.thread(waiter).stack.into_iter();
        let top = stack
            .flat_map(|it| frames::shown(stacks, it, false))
            .next()
            .map(|it| stacks.method_of(it));
        if let Some(top) = top.filter(|_| self.graph.resources[index].kind == ResourceKind::Monitor)
        {
            let depth = self
                .graph
                .thread(waiter)
                .stack
                .into_iter()
                .flat_map(|it| stacks.frames(it))
                .take_while(|&it| stacks.frame(it).hidden)
                .count();
            // The receiver and the first argument are the first slots of a frame.
            if &*top.class == MAP || top.name.starts_with("loadClass") {
                let slots = self.objects_in(waiter, depth..depth + 1)?;
                let argument = slots
                    .get(1)
                    .map(|&it| brief_text(it))
                    .transpose()?
                    .flatten();
                match slots.first() {
                    Some(map) if map.is_a(MAP)? => {
                        object = map.object();
                        let key = argument
                            .filter(|_| self.reads_values)
                            .map(|key| format!("key {key} of "));
                        name = Some(format!(
                            "{}ConcurrentHashMap {object}",
                            key.as_deref().unwrap_or("a key of ")
                        ));
                    }
                    Some(loader) if loader.is_a("java.lang.ClassLoader")? => {
                        let class = argument.map(|class| format!(", loading {class}"));
                        name = Some(format!(
                            "class loader {}{}",
                            loader.class_name()?,
                            class.unwrap_or_default()
                        ));
                    }
                    _ => {}
                }
            }
        }
        let field = self.field_holding(code, object, waiter)?;
        if name.is_some() || field.is_some() {
            let facts = self.graph.resources[index].facts_mut();
            (facts.name, facts.field) = (name, field);
        }
        Ok(())
    }

    /// The nearest field outside the JDK that leads to an object, from a waiter's frames or the statics that they read.
    fn field_holding(
        &self,
        code: &CodeIndex<'a>,
        wanted: Object,
        waiter: usize,
    ) -> Result<Option<String>> {
        let Some(stack) = self.graph.thread(waiter).stack else {
            return Ok(None);
        };
        code.admit(stack);
        let (mut starts, mut statics) = (Vec::<ObjectRef>::new(), FxHashMap::default());
        let sites = code.sites(stack, FRAMES)?;
        for field in sites
            .iter()
            .flat_map(|it| &it.body.code.mentions)
            .filter(|it| !it.is_call())
        {
            if let Some(value) = code
                .static_value(field)?
                .filter(|_| !frames::is_jdk(&field.class) || &*field.class == "java.lang.System")
            {
                statics
                    .entry(value.object())
                    .or_insert_with(|| format!("{}.{}", field.class, field.name));
                starts.push(value);
            }
        }
        // Kotlin reads a static field through a getter.
        let kotlin = sites.iter().filter(|it| {
            it.body
                .code
                .file
                .as_ref()
                .is_some_and(|it| it.ends_with(".kt"))
        });
        for getter in kotlin.flat_map(|it| it.body.code.calls()) {
            if getter.name.trim_start_matches("access$").starts_with("get")
                && !frames::is_library(&getter.class)
                && let Some(holder) = getter.holder
            {
                for (name, value) in self.objects.statics(holder)? {
                    statics
                        .entry(value.object())
                        .or_insert_with(|| format!("{}.{name}", getter.class));
                    starts.push(value);
                }
            }
        }
        if let Some((first, last)) = sites.first().zip(sites.last()) {
            for object in self.objects_in(waiter, first.depth..last.depth + 1)? {
                // A coroutine's frame has its variables in fields, whose names say nothing.
                let is_frame =
                    object.is_a("kotlin.coroutines.jvm.internal.BaseContinuationImpl")?;
                if object.object() != wanted && !frames::is_jdk(&object.class_name()?) && !is_frame
                {
                    starts.push(object);
                }
            }
        }
        let near = self.objects.near(starts, REACH, |it| it == wanted)?.found;
        let mut at = near.iter().find(|it| it.object.object() == wanted);
        // A wrapper, such as a lock around its synchronizer, is passed through. A collection is not.
        for _ in 0..3 {
            let Some(found) = at else { break };
            let Some((owner, Some(field))) = &found.from else {
                return Ok(statics
                    .remove(&found.object.object())
                    .filter(|_| found.from.is_none()));
            };
            let class = near[*owner].object.class_name()?;
            let is_kotlins = class.starts_with("kotlin.") || class.starts_with("kotlinx.");
            if is_kotlins && !matches!(&**field, "_channel" | "executor") {
                break;
            }
            if !frames::is_jdk(&class) && !is_kotlins && !field.contains('$') {
                return Ok(Some(format!("{class}.{field}")));
            }
            at = Some(&near[*owner]);
        }
        Ok(None)
    }

    /// Marks the child processes that have a pipe for their output, from which no thread reads.
    fn find_unread_output(&mut self) {
        let files = self
            .graph
            .resources
            .iter()
            .filter(|it| it.kind == ResourceKind::File);
        let read =
            FxHashSet::from_iter(files.flat_map(|it| it.facts().descriptors.iter().copied()));
        for process in self
            .graph
            .resources
            .iter_mut()
            .filter(|it| it.kind == ResourceKind::Process)
        {
            if process
                .facts()
                .descriptors
                .iter()
                .any(|it| !read.contains(it))
            {
                process.facts_mut().remark = Some(Remark::OutputUnread);
            }
        }
    }
}
