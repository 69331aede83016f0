//! Chains of `CompletableFuture`s. A stage is a node that names its source, its function and the future that it will
//! complete. A chain runs from a future that no stage will complete to one that no stage follows, and that last one
//! stands for it. Its frames are the stages' functions, the next to run first.

use std::time::Duration;

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::text::Count;
use jweft_model::{
    Class, Code, End, Frame, FrameId, FrameKind, Method, Object, Result, Slot, State, TaskKind,
    Thread, frames, searches,
};
use jweft_recognisers::Suspension;
use jweft_recognisers::kotlin::library_name;
use jweft_snapshot::ResourceKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::running::object_in;
use super::{Activity, Found, Links, TaskReader};
use crate::{Link, Root, lambdas};

/// The stages that are followed in all chains together. Chains that share a long start each go through it.
const MOST_STEPS: usize = 20_000_000;
/// The methods of the interfaces that stages and operators take.
const CALLBACKS: [&str; 5] = ["apply", "accept", "test", "run", "get"];

struct Stage {
    node: Object,
    /// The future that it completes.
    future: Object,
    /// Those of its sources that are pending.
    sources: [Option<Object>; 2],
    /// Whether one of two sources is enough.
    takes_either: bool,
    /// Its function, and the frame of that. A stage that only passes a result on has none.
    function: Option<(Object, FrameId)>,
}

impl Stage {
    /// The source whose chain it continues. A stage that waits for two begins a chain of its own.
    fn only_source(&self) -> Option<Object> {
        self.sources[0].xor(self.sources[1])
    }
}

/// The future in a field of a node, unless it is complete.
fn pending(node: ObjectRef, field: &'static str) -> Result<Option<Object>> {
    Ok(match node.get(field)? {
        Some(future) if future.get("result")?.is_none() => Some(future.object()),
        _ => None,
    })
}

impl TaskReader<'_> {
    /// The frame that stands for the method that a function of this class runs.
    pub(super) fn function_frame(&self, class: Class) -> Result<FrameId> {
        let known = self.function_frames.borrow().get(&class).copied();
        let frame = known.map_or_else(|| self.read_function_frame(class), Ok)?;
        Ok(*self
            .function_frames
            .borrow_mut()
            .entry(class)
            .or_insert(frame))
    }

    fn read_function_frame(&self, class: Class) -> Result<FrameId> {
        let (vm, heap) = (self.session.vm(), self.parts.objects.heap);
        let mut method = Method {
            class: heap.name_of(class)?,
            ..Method::stub("?")
        };
        let call = lambdas::target(vm, class)?;
        let start = match &call {
            Some(call) => {
                (method.class, method.name) = (call.class.clone(), call.name.clone());
                call.holder
                    .or_else(|| self.classes.get(&call.class).copied())
            }
            None => Some(class),
        };
        let mut line = Frame::NO_LINE;
        for (holder, info) in start
            .map(|it| heap.ancestry(it))
            .transpose()?
            .into_iter()
            .flatten()
        {
            let mut methods = Vec::new();
            for name in call
                .as_ref()
                .map_or(CALLBACKS.to_vec(), |it| vec![&*it.name])
            {
                // Code that can't be read costs the line.
                methods.extend(vm.code(holder, Some(name)).unwrap_or_default());
            }
            methods.retain(|it| {
                call.as_ref()
                    .is_none_or(|call| call.descriptor == it.descriptor)
            });
            // A bridge method calls the real one, which has its name.
            let is_bridge = |it: &Code| {
                it.calls()
                    .any(|call| call.name == it.name && call.class == info.name)
            };
            if let Some(code) = methods.into_iter().min_by_key(is_bridge) {
                line = code.first_line;
                method = Method {
                    class: info.name.clone(),
                    name: code.name,
                    descriptor: code.descriptor,
                    file: code.file,
                    holder: Some(holder),
                };
                break;
            }
        }
        heap.memory().check_cancelled()?;
        vm.map_source(&method);
        let method = vm.stacks().intern_method(method);
        Ok(vm.stacks().intern_frame(Frame {
            method,
            line,
            kind: FrameKind::Unknown,
            hidden: false,
            approximate: false,
        }))
    }

    /// The last field of the application's on the shortest way to a future. Whoever completes it finds it there.
    pub fn keeper_of(&self, future: Object) -> Result<Option<String>> {
        let search = || {
            // What this search misses costs a name alone.
            let (found, _) = self
                .session
                .warnings()
                .capture(|| self.session.reachability(future));
            let Some(path) = found?.path else {
                return Ok(Vec::new());
            };
            let mut owner = match &path.root {
                Root::Class(class) => class,
                _ => &path.start.1,
            };
            let mut keeper = None;
            for (link, _, class) in &path.links {
                if let Link::Field(field) = link
                    && !frames::is_library(owner)
                    && !field.contains('$')
                {
                    keeper = Some(format!("{owner}.{field}"));
                }
                owner = class;
            }
            Ok(Vec::from_iter(keeper))
        };
        match searches::searched(
            self.parts.objects.heap,
            || format!("keeper of {future}"),
            search,
        ) {
            Err(error) if error.is_cancelled() => Err(error),
            found => Ok(found.unwrap_or_default().pop()),
        }
    }

    /// Whether a walk of the heap shows that no stage is pending, not even in the garbage. It costs far less than a trace.
    pub(super) fn has_no_stages(&self) -> Result<bool> {
        let objects = self.parts.objects;
        if objects.heap.memory().is_small() {
            return Ok(false);
        }
        let (nodes, own) = (self.session.warnings())
            .capture(|| self.session.instances(&CompletableFuture::is_task, false));
        objects.heap.memory().check_cancelled()?;
        let is_done = |node| matches!(pending(objects.at(node), "dep"), Ok(None));
        Ok(!own.has_gaps() && nodes.is_ok_and(|it| it.into_iter().all(is_done)))
    }

    /// The nodes that a `delayedExecutor` has yet to hand on.
    fn delayed(&self, nodes: &[Object]) -> Result<FxHashSet<Object>> {
        let mut delayed = FxHashSet::default();
        for node in nodes.iter().map(|&it| self.parts.objects.at(it)) {
            if CompletableFuture::is_delay(&node.class_name()?) {
                delayed.extend(node.get("action")?.map(ObjectRef::object));
            }
        }
        Ok(delayed)
    }

    /// The pending stages, and the futures that a timer will complete.
    fn read_stages(&self, nodes: &[Object]) -> Result<(Vec<Stage>, FxHashSet<Object>)> {
        let (mut stages, mut timed) = (Vec::new(), FxHashSet::default());
        for node in nodes.iter().map(|&it| self.parts.objects.at(it)) {
            let Some(future) = pending(node, "dep")? else {
                continue;
            };
            let sources = [pending(node, "src")?, pending(node, "snd")?];
            let function = node.get("fn")?;
            if CompletableFuture::is_time_limit(node)? {
                timed.extend(sources[0]);
                continue;
            }
            // A coroutine that awaits a future adds a stage, and is a task already.
            if function
                .map(ObjectRef::class_name)
                .transpose()?
                .is_some_and(|it| library_name(&it).is_some())
            {
                continue;
            }
            let function = function
                .map(|it| Result::Ok((it.object(), self.function_frame(it.class()?)?)))
                .transpose()?;
            let takes_either = node.class_name()?.contains("$Or");
            // Such a stage is on its way once one source is complete.
            let sources = if takes_either && sources.contains(&None) {
                [None; 2]
            } else {
                sources
            };
            stages.push(Stage {
                node: node.object(),
                future,
                sources,
                takes_either,
                function,
            });
        }
        Ok((stages, timed))
    }

    pub(super) fn read_futures(&self, nodes: &[Object], found: &mut Found) -> Result<()> {
        let (stages, timed) = self.read_stages(nodes)?;
        if stages.is_empty() {
            return Ok(());
        }
        let delayed = self.delayed(nodes)?;
        let makers = FxHashMap::from_iter(stages.iter().map(|it| (it.future, it)));
        let continued = FxHashSet::from_iter(stages.iter().filter_map(Stage::only_source));
        let enters = |method: &Method, _: Option<&Method>| {
            CompletableFuture::is_task(&method.class) && matches!(&*method.name, "run" | "tryFire")
        };
        // A node lets go of its future as it starts, so the frame's variables are asked too.
        let choose = |slots: &[Slot]| {
            for object in slots.iter().filter_map(object_in) {
                let future = self
                    .parts
                    .objects
                    .at(object)
                    .get("dep")?
                    .map_or(object, ObjectRef::object);
                if makers.contains_key(&future) || continued.contains(&future) {
                    return Ok(Some(future));
                }
            }
            Ok(None)
        };
        let running = FxHashMap::from_iter(
            self.entries(enters, &choose)?
                .into_iter()
                .map(|it| (it.object, it)),
        );
        let (stacks, mut steps, mut chain) = (self.session.vm().stacks(), 0, Vec::<&Stage>::new());
        let mut is_listed = FxHashSet::default();
        let lasts = stages.iter().filter(|it| !continued.contains(&it.future));
        // Stages that wait for one another in a ring have no last one, so any stands for them.
        for last in lasts.chain(&stages) {
            if is_listed.contains(&last.node) {
                continue;
            }
            let (mut end, mut seen) = (End::Bottom, FxHashSet::default());
            chain.clear();
            let mut head = Some(last.future);
            while let Some(stage) = head.and_then(|it| makers.get(&it).copied()) {
                steps += 1;
                if steps > MOST_STEPS && !chain.is_empty() {
                    end = End::Broken(
                        format!(
                            "no more than {} stages are followed",
                            Count(MOST_STEPS as u64)
                        )
                        .into(),
                    );
                    break;
                }
                // Only a stage that has been met before can be one of this very chain.
                if !is_listed.insert(stage.node)
                    && (stage.node == last.node || !seen.insert(stage.node))
                {
                    break;
                }
                chain.push(stage);
                head = stage.only_source();
            }
            let Some(&first) = chain.last() else { continue };
            chain.reverse();
            let is_timed = chain
                .iter()
                .map(|it| it.future)
                .chain(head)
                .any(|it| timed.contains(&it));
            let runner = running.get(&head.unwrap_or(first.future));
            let activity = match (runner, head.or(first.sources[0])) {
                (Some(it), _) => Activity::Runs {
                    thread: it.thread,
                    frames: it.depth,
                },
                (_, None) if delayed.contains(&first.node) => {
                    Activity::Waits(Suspension::on(ResourceKind::Delay, None))
                }
                (_, None) => Activity::Ready,
                // It depends on neither of its two sources alone.
                (_, Some(_)) if head.is_none() && first.takes_either => {
                    Activity::Waits(Suspension::on(ResourceKind::Future, None))
                }
                (_, source) => Activity::Waits(Suspension::on(ResourceKind::Future, source)),
            };
            // The thread's frames have the stage that runs.
            let waiting = &chain[usize::from(runner.is_some() && head.is_none())..];
            let on_thread = runner
                .and_then(|it| Some((self.threads[it.thread as usize].stack?, it.depth as usize)));
            let on_thread = on_thread
                .into_iter()
                .flat_map(|(stack, depth)| stacks.frames(stack).take(depth));
            let frames = Vec::from_iter(
                on_thread.chain(waiting.iter().filter_map(|it| Some(it.function?.1))),
            );
            if frames.is_empty() {
                continue;
            }
            let start = found.functions.len() as u32;
            found
                .functions
                .extend(waiting.iter().filter_map(|it| Some(it.function?.0)));
            let task = Thread {
                library_task: Some(TaskKind::Future),
                continuation: Some(last.future),
                state: Some(if runner.is_some() {
                    State::Runnable
                } else {
                    State::Waiting
                }),
                stack: Some(stacks.intern(&frames, end)),
                on_os: runner.and_then(|it| self.place_on(it.thread)),
                ..Thread::default()
            };
            let links = Links {
                top: Some(first.future),
                time_limit: is_timed.then_some(Duration::ZERO),
                functions: start..found.functions.len() as u32,
                ..Links::new(activity)
            };
            found.add(task, links);
        }
        Ok(())
    }
}
