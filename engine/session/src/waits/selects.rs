//! A thread that selects outside any loop is no idle event loop. It waits for one reply, as a blocking read does.

use std::rc::Rc;

use jweft_model::{Result, StackId, frames};
use jweft_snapshot::{Action, Facts, ResourceKind};
use rustc_hash::FxHashMap;

use super::GraphBuilder;
use super::code_index::{CodeIndex, Site};
use super::verbs;

/// The distinct stacks whose code is read.
const MOST_STACKS: usize = 2000;

impl GraphBuilder<'_> {
    /// Whether the application calls `select` itself, outside any loop or in a handler of another selector's loop.
    fn selects_once(&self, code: &CodeIndex, stack: StackId) -> Result<bool> {
        let stacks = self.vm.stacks();
        let methods = || stacks.frames(stack).map(|it| stacks.method_of(it));
        let selects = methods()
            .take_while(|it| frames::is_jdk(&it.class))
            .any(|it| it.is("sun.nio.ch.SelectorImpl", "lockAndDoSelect"));
        let caller = methods().find(|it| !frames::is_jdk(&it.class));
        if !selects || caller.is_none_or(|it| frames::is_library(&it.class)) {
            return Ok(false);
        }
        let sites = code.sites(stack, usize::MAX)?;
        let selects_in_loop = |site: &Site| {
            let mut calls = site.body.code.calls().filter(|it| verbs::is_select(it));
            calls.any(|call| {
                Some(call.bci) != site.bci && site.loops().any(|it| it.range.contains(&call.bci))
            })
        };
        let has_no_loop = |site: &Site| site.bci.is_some() && site.loops().next().is_none();
        Ok(!sites.is_empty()
            && (sites.iter().all(has_no_loop) || sites[1..].iter().any(selects_in_loop)))
    }

    /// The idle waits that frames tell must be known.
    pub fn link_single_selects(&mut self, code: &CodeIndex) -> Result<()> {
        let mut known = FxHashMap::default();
        let input = Rc::new(Facts {
            action: Some(Action::Read),
            ..Facts::default()
        });
        for index in 0..self.graph.thread_count() {
            let Some(stack) =
                (self.graph.thread(index).stack).filter(|_| self.graph.is_idle(index))
            else {
                continue;
            };
            if !known.contains_key(&stack) && known.len() < MOST_STACKS {
                known.insert(stack, self.selects_once(code, stack)?);
            }
            if known.get(&stack) == Some(&true) {
                self.wait_outside(index, ResourceKind::Socket, input.clone());
            }
        }
        Ok(())
    }
}
