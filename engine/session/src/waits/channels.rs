//! Who receives from a channel that coroutines wait to send to, and whether anybody ever will.
//!
//! A channel that is drained on demand is full for as long as nobody asks. So it takes more than the lack of a receiver
//! to show a hang: the code beside the sender's must launch one, and receive nowhere else.

use std::rc::Rc;

use jweft_model::{Class, Mention, Object, Result, StackId, frames, memo};
use jweft_snapshot::{Action, Remark, Resource, ResourceKind, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::cancellations::Waiters;
use super::code_index::{Act, Body, CodeIndex};
use super::tasks::TaskNodes;
use super::verbs::Family;

/// The classes beside a sender's whose code is read.
const MOST_CLASSES: usize = 500;

fn is_full_channel(resource: &Resource) -> bool {
    resource.kind == ResourceKind::Queue
        && resource.is_of_coroutines()
        && resource.facts().action == Some(Action::Put)
}

fn receives(act: &(u32, Act)) -> bool {
    act.1.family == Family::Channel
}

/// The class that a nested class or a lambda was written in.
pub fn outermost(class: &str) -> &str {
    class.split('$').next().unwrap_or(class)
}

fn is_builder(call: &Mention) -> bool {
    call.class.contains("kotlinx.coroutines.")
        && ["launch", "async", "actor"]
            .iter()
            .any(|it| call.name.starts_with(it))
}

/// Whether a method makes a lambda of this class and hands it straight to a builder of coroutines, or to one of the
/// `helpers`, which are the methods that call one.
fn launches(body: &Body, lambda: &str, helpers: &FxHashSet<&str>) -> bool {
    let calls = Vec::from_iter(body.code.calls());
    calls.windows(2).any(|pair| {
        let is_made = &*pair[0].class == lambda && &*pair[0].name == "<init>";
        is_made
            && (is_builder(pair[1]) || helpers.contains(pair[1].name.trim_start_matches("access$")))
    })
}

impl<'a> GraphBuilder<'a> {
    /// The channels whose iterators are in a task's frames.
    pub fn iterated_by(&self, tasks: TaskNodes, node: usize) -> Result<Vec<Object>> {
        let objects = self.objects_in_task(node, 0..usize::MAX)?.into_iter();
        objects
            .filter_map(|it| {
                tasks
                    .reader
                    .parts
                    .channel_of_iterator(it.object())
                    .transpose()
            })
            .collect()
    }

    /// A coroutine that has a channel's iterator receives from it, even in a library's code, as a flow's collector does.
    pub fn find_iterating_receivers(&mut self, tasks: TaskNodes) -> Result<()> {
        let full = self
            .graph
            .resources
            .iter()
            .enumerate()
            .filter(|it| is_full_channel(it.1));
        let full =
            FxHashMap::from_iter(full.filter_map(|(index, it)| Some((it.key.object()?, index))));
        for node in (tasks.first..tasks.first + tasks.found.all.len()).filter(|_| !full.is_empty())
        {
            for channel in self.iterated_by(tasks, node)? {
                if let Some(&index) = full.get(&channel) {
                    self.add_likely_holder(index, node);
                    self.graph.resources[index].facts_mut().remark = None;
                }
            }
        }
        Ok(())
    }

    pub fn judge_channels(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        let Some(tasks) = self
            .tasks
            .filter(|it| it.found.is_searched && !it.found.all.is_empty())
        else {
            return Ok(());
        };
        let mut senders = Waiters::new();
        for thread in 0..self.graph.thread_count() {
            if let Some(edge) = self.graph.edge(thread).filter(|it| !it.timed)
                && let resource = &self.graph.resources[edge.resource]
                && is_full_channel(resource)
                && resource.supply == Supply::Signal
                && resource.facts().remark == Some(Remark::NoUser)
            {
                senders.entry(edge.resource).or_default().push(thread);
            }
        }
        if senders.is_empty() || self.has_unexplained_receiver(tasks, code)? {
            return Ok(());
        }
        let (mut verdicts, mut orphans) = (FxHashMap::default(), Waiters::new());
        for (index, nodes) in senders {
            let Some(stack) = (nodes.iter().rev()).find_map(|&it| self.graph.thread(it).stack)
            else {
                continue;
            };
            let key = (stack, self.graph.resources[index].facts().field.clone());
            let had_receiver = match verdicts.get(&key) {
                Some(&known) => known,
                None => self.had_standing_receiver(tasks, code, stack, key.1.as_deref())?,
            };
            verdicts.insert(key, had_receiver);
            if had_receiver && code.is_whole() {
                orphans.insert(index, nodes);
            }
        }
        let cancelled = self.find_cancelled(tasks, code, &orphans, "senders")?;
        for (index, nodes) in orphans {
            if !nodes.iter().all(|it| cancelled.contains(it)) {
                self.graph.resources[index].supply = Supply::Nobody;
            }
        }
        Ok(())
    }

    /// Whether anybody has code left to run that receives, and nothing shows from which channel.
    pub fn has_unexplained_receiver(&self, tasks: TaskNodes, code: &CodeIndex<'a>) -> Result<bool> {
        let will_receive = |stack: StackId| {
            let mut sites = code.sites(stack, usize::MAX)?.into_iter();
            Result::Ok(sites.any(|site| {
                site.body
                    .acts
                    .iter()
                    .any(|it| receives(it) && site.will_reach(it.0))
            }))
        };
        let mut by_stack = Vec::new();
        for node in 0..self.graph.thread_count() {
            let Some(stack) = self.graph.thread(node).stack else {
                continue;
            };
            let awaited = match self.graph.waits[node] {
                Wait::Idle(resource) => resource.map(|it| &self.graph.resources[it as usize]),
                _ => self.graph.awaited(node),
            };
            let is_receiving = awaited
                .is_some_and(|it| it.facts().action == Some(Action::Take) && it.is_of_coroutines());
            if !is_receiving
                && memo(&mut by_stack, stack.index(), || will_receive(stack)).clone()?
                && self.iterated_by(tasks, node)?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the code beside a sender's, and beside the field that has its channel, launches a coroutine to receive.
    fn had_standing_receiver(
        &self,
        tasks: TaskNodes,
        code: &CodeIndex<'a>,
        sender: StackId,
        field: Option<&str>,
    ) -> Result<bool> {
        let stacks = self.vm.stacks();
        let own = Vec::from_iter(
            stacks
                .frames(sender)
                .map(|it| stacks.method_of(it).class.clone()),
        );
        if own.first().is_none_or(|top| frames::is_library(top)) {
            return Ok(false);
        }
        let declarer = field.and_then(|it| it.rsplit_once('.')).map(|it| it.0);
        let names = own
            .iter()
            .map(|it| &**it)
            .chain(declarer)
            .filter(|it| !frames::is_library(it));
        let outer = FxHashSet::from_iter(names.map(outermost));
        let classes = tasks
            .reader
            .classes
            .iter()
            .filter(|it| outer.contains(outermost(it.0)));
        let classes: Vec<(&Rc<str>, &Class)> = classes.take(MOST_CLASSES + 1).collect();
        if classes.len() > MOST_CLASSES {
            return Ok(false);
        }
        let mut bodies = Vec::new();
        for &(name, &class) in &classes {
            bodies.extend(code.bodies_of(class)?.into_iter().map(|it| (name, it)));
        }
        let helpers = bodies.iter().filter(|it| it.1.code.calls().any(is_builder));
        let helpers = FxHashSet::from_iter(helpers.map(|it| &*it.1.code.name));
        let is_in_loop =
            |body: &Body, at: u32| body.code.loops.iter().any(|it| it.range.contains(&at));
        // A method, and those in which it receives.
        let with_callees = |body: &'_ Rc<Body>| {
            let is_origin = |it: &Body| {
                body.acts
                    .iter()
                    .any(|act| receives(act) && act.1.origin == Rc::as_ptr(&it.code))
            };
            Vec::from_iter(
                bodies
                    .iter()
                    .map(|it| &it.1)
                    .filter(|it| Rc::ptr_eq(it, body) || is_origin(it))
                    .cloned(),
            )
        };
        let name = field
            .and_then(|it| it.rsplit('.').next())
            .map(str::to_lowercase);
        let alive = FxHashSet::from_iter(tasks.found.all.iter().filter_map(|it| it.stack));
        let is_alive = |class: &str| {
            alive.iter().any(|&it| {
                stacks
                    .frames(it)
                    .any(|it| &*stacks.method_of(it).class == class)
            })
        };
        let (mut has_receiver, mut standing) = (false, Vec::new());
        let receivers = Vec::from_iter(bodies.iter().filter(|it| it.1.acts.iter().any(receives)));
        for (class, body) in receivers
            .iter()
            .filter(|it| &*it.1.code.name == "invokeSuspend")
        {
            let launchers =
                Vec::from_iter(bodies.iter().filter(|it| launches(&it.1, class, &helpers)));
            let is_twin = launchers.iter().any(|it| {
                own.iter()
                    .any(|sender| sender != *class && launches(&it.1, sender, &helpers))
            });
            let code = with_callees(body);
            let loops = code.iter().any(|body| {
                body.acts
                    .iter()
                    .any(|it| receives(it) && is_in_loop(body, it.0))
            });
            // One that receives only once may serve a request, unless it was launched with the sender.
            if launchers.is_empty() || !loops && !is_twin {
                continue;
            }
            standing.extend(
                body.acts
                    .iter()
                    .filter(|it| receives(it))
                    .map(|it| it.1.origin),
            );
            // It was this channel's if it reads that field or, for a local variable, if it shared that with the sender.
            let mut mentions = code.iter().flat_map(|it| &it.code.mentions);
            has_receiver |= match &name {
                Some(name) => mentions.any(|it| {
                    it.descriptor.contains("Channel;") && it.name.to_lowercase().contains(name)
                }),
                None => {
                    (is_twin || launchers.iter().any(|it| own.contains(it.0))) && !is_alive(class)
                }
            };
        }
        let mut all = receivers
            .iter()
            .flat_map(|it| &it.1.acts)
            .filter(|it| receives(it));
        Ok(has_receiver && all.all(|it| standing.contains(&it.1.origin)))
    }
}
