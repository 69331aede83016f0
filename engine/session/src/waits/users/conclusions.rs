//! What it shows that a resource has these users, or none.

use std::rc::Rc;

use jweft_model::{Mention, Object, Result};
use jweft_snapshot::{Remark, ResourceKind, Supply};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Search, Sought, is_task};
use crate::waits::GraphBuilder;
use crate::waits::code_index::{Act, Body, CodeIndex, Receiver, Site};
use crate::waits::verbs::{Family, Verb};

/// Whether a method is a standing consumer: a task of its own, or a loop that takes and waits for more.
fn is_consumer(body: &Body, is_of_queue: impl Fn(&Act) -> bool) -> bool {
    let waits = |call: &Mention| {
        call.descriptor.contains("TimeUnit")
            || ["take", "sleep", "park", "await", "wait"]
                .iter()
                .any(|it| call.name.starts_with(it))
    };
    let mut takes =
        (body.acts.iter()).filter(|(_, act)| is_of_queue(act) && act.verb == Verb::Take);
    matches!(&*body.code.name, "run" | "call")
        || is_task(&body.code.name) && body.code.calls().any(waits)
        || takes.any(|(at, act)| {
            let mut around =
                (body.code.loops.iter()).filter(|it| !it.counts && it.range.contains(at));
            around.any(|it| {
                act.origin != Rc::as_ptr(&body.code)
                    || (body.code.calls()).any(|call| it.range.contains(&call.bci) && waits(call))
            })
        })
}

/// Whether the waiter's method makes a future that any one of several will complete. No search follows such a stage.
fn awaits_race(code: &CodeIndex, sought: &Sought) -> Result<bool> {
    let is_race = |name: &str| name == "anyOf" || name.contains("Either");
    Ok(sought.family == Family::Future
        && (code.sites(sought.stack, 1)?.iter()).any(|site| {
            (site.body.code.calls())
                .any(|it| it.class.contains("java.util.concurrent.Complet") && is_race(&it.name))
        }))
}

impl GraphBuilder<'_> {
    /// The methods of the classes that a waiter runs, and of their anonymous classes.
    fn methods_around(&self, code: &CodeIndex, sites: &[Site]) -> Result<Vec<(bool, Rc<Body>)>> {
        let (mut classes, mut methods) = (
            Vec::from_iter(sites.iter().map(|it| (it.class, false))),
            Vec::new(),
        );
        let (mut seen, mut done) = (FxHashSet::default(), 0);
        while let Some(&(class, is_inner)) = classes.get(done) {
            done += 1;
            if !seen.insert(class) {
                continue;
            }
            let inner = format!("{}$", self.objects.heap.class(class)?.name);
            for body in code.bodies_of(class)? {
                let made = body
                    .code
                    .calls()
                    .filter(|it| &*it.name == "<init>" && it.class.starts_with(&inner));
                classes.extend(made.filter_map(|it| Some((it.holder?, true))));
                methods.push((is_inner, body));
            }
        }
        Ok(methods)
    }

    /// Decides what the users that were found, or their absence, may be taken to show.
    pub(super) fn conclude(&mut self, search: &Search, is_cut: bool) -> Result<()> {
        let (mut by_stack, mut freeing_methods) = (FxHashMap::default(), FxHashMap::default());
        for (&(object, _), sought) in &search.sought {
            let is_sure =
                !is_cut && !search.unsure.contains(&sought.family) && !self.warnings.has_gaps();
            let resource = &self.graph.resources[sought.resource];
            let has_users = resource.supply != Supply::Signal;
            let waits_for_itself = resource.holders.iter().any(|&it| {
                self.graph
                    .edge(it)
                    .is_some_and(|it| it.resource == sought.resource)
            });
            let is_closed = if matches!(
                sought.family,
                Family::Semaphore | Family::StampedLock | Family::Queue
            ) && (waits_for_itself || !has_users)
            {
                match by_stack.get(&(sought.stack, has_users)) {
                    Some(&known) => known,
                    None => *by_stack
                        .entry((sought.stack, has_users))
                        .or_insert(self.is_closed(search.code, sought, object)?),
                }
            } else {
                has_users
            };
            let is_sure = is_sure && search.code.is_whole();
            let resource = &mut self.graph.resources[sought.resource];
            resource.supply = match (has_users, is_closed && is_sure) {
                (true, true) => Supply::LikelyHolder,
                (false, true) => Supply::Nobody,
                (_, false) => Supply::Signal,
            };
            if !has_users
                && is_sure
                && resource.kind != ResourceKind::Park
                && !awaits_race(search.code, sought)?
            {
                resource.facts_mut().remark.get_or_insert(Remark::NoUser);
                let method = match freeing_methods.get(&sought.stack) {
                    Some(known) => known,
                    None => freeing_methods
                        .entry(sought.stack)
                        .or_insert(self.freeing_method(search.code, sought)?),
                };
                self.graph.resources[sought.resource].facts_mut().freed_in = method.clone();
            }
        }
        Ok(())
    }

    /// The method beside a waiter's own that frees what it waits for, if there is just one.
    fn freeing_method(&self, code: &CodeIndex, sought: &Sought) -> Result<Option<String>> {
        let Some(site) = code.sites(sought.stack, 1)?.pop() else {
            return Ok(None);
        };
        let mut here = site
            .body
            .acts
            .iter()
            .filter(|it| Some(it.0) == site.bci && it.1.family == sought.family);
        let Some((_, awaited)) = here.next() else {
            return Ok(None);
        };
        let is_vague = awaited.receiver == Receiver::Unknown && sought.family != Family::Monitor;
        let frees = |body: &&Rc<Body>| {
            let mut own = body
                .acts
                .iter()
                .filter(|it| it.1.origin == Rc::as_ptr(&body.code));
            !Rc::ptr_eq(&body.code, &site.body.code)
                && own.any(|(_, it)| {
                    (it.family, it.verb, &it.receiver)
                        == (sought.family, sought.verb, &awaited.receiver)
                })
        };
        let bodies = code.bodies_of(site.class)?;
        let class = self.objects.heap.class(site.class)?;
        Ok(match Vec::from_iter(bodies.iter().filter(frees))[..] {
            [only] if !is_vague => Some(format!("{}.{}", class.name, only.code.name)),
            _ => None,
        })
    }

    /// Whether only a thread with a frame of the kind that was sought can free a resource, and no callback.
    fn is_closed(&self, code: &CodeIndex, sought: &Sought, object: Object) -> Result<bool> {
        let sites = code.sites(sought.stack, 8)?;
        let is_its = |act: &Act| {
            act.family == sought.family
                && !matches!(act.receiver, Receiver::Static(it) if it != object)
        };
        let methods = self.methods_around(code, &sites)?;
        let mut freeing = methods.iter().filter(|(_, body)| {
            body.net_acts()
                .any(|act| is_its(act) && act.verb == sought.verb)
        });
        if sought.verb == Verb::Take {
            // A queue that is drained on demand is full for as long as nobody asks.
            let has_consumer = self.graph.resources[sought.resource].supply != Supply::Signal;
            let is_known = has_consumer || freeing.clone().next().is_some();
            return Ok(is_known
                && freeing.all(|(_, body)| {
                    is_consumer(body, is_its) || has_consumer && is_task(&body.code.name)
                }));
        }
        let gives_back = |site: &Site| {
            site.body
                .acts
                .iter()
                .any(|(at, act)| Some(*at) == site.bci && is_its(act) && site.body.is_balanced(act))
        };
        let is_callback = |(is_inner, body): &(bool, Rc<Body>)| {
            is_task(&body.code.name) || *is_inner && !body.code.name.starts_with("close")
        };
        Ok(sites.iter().any(gives_back) && !freeing.any(is_callback))
    }
}
