//! The JVM's end: the shutdown hook that it waits for, or the threads that keep it alive once `main` has ended.

use jweft_model::{Method, Result, frames};
use jweft_snapshot::{Key, Resource, ResourceKind, Supply, Wait};

use super::GraphBuilder;

/// The library of the `java` command, whose thread runs `main` and then waits for the others.
const LAUNCHER: &str = "libjli.so";

impl GraphBuilder<'_> {
    pub fn read_exit(&mut self) -> Result<()> {
        let platform = 0..(0..self.graph.thread_count())
            .take_while(|&it| !self.graph.thread(it).is_virtual)
            .count();
        let runs_hooks =
            |method: &Method| method.is("java.lang.ApplicationShutdownHooks", "runHooks");
        for index in 0..self.graph.thread_count() {
            if let Some(edge) = self.graph.edge(index)
                && self.graph.resources[edge.resource].kind == ResourceKind::Join
                && self.is_in_top(index, runs_hooks)
            {
                self.graph.resources[edge.resource].kind = ResourceKind::Exit;
                return Ok(());
            }
        }
        let others = platform.filter(|&it| {
            self.graph.is_alive(it) && self.graph.thread(it).is_daemon == Some(false)
        });
        let has_frames = |&it: &usize| {
            frames::shown_of(self.vm.stacks(), self.graph.thread(it).stack, false)
                .next()
                .is_some()
        };
        let (keepers, frameless): (Vec<_>, Vec<_>) = others.partition(has_frames);
        for index in frameless.into_iter().filter(|_| !keepers.is_empty()) {
            let native = self
                .graph
                .thread(index)
                .os_tid()
                .map(|tid| self.session.mixed_stacks().native_frames(self.vm, tid));
            if native
                .transpose()?
                .iter()
                .flatten()
                .any(|frame| frame.module.as_deref() == Some(LAUNCHER))
            {
                self.await_keepers(index, keepers);
                break;
            }
        }
        Ok(())
    }

    fn is_in_top(&self, thread: usize, wanted: impl Fn(&Method) -> bool) -> bool {
        let stacks = self.vm.stacks();
        let methods = self
            .graph
            .thread(thread)
            .stack
            .into_iter()
            .flat_map(|it| stacks.frames(it))
            .map(|it| stacks.method_of(it));
        methods
            .take_while(|method| frames::is_jdk(&method.class))
            .any(|method| wanted(&method))
    }

    /// A server's `main` may end too. It is a hang only if nothing is left that could give these threads work.
    fn await_keepers(&mut self, launcher: usize, keepers: Vec<usize>) {
        self.graph.waits[launcher] = Wait::Idle(None);
        if !self.graph.has_listener && keepers.iter().all(|&it| self.graph.is_idle(it)) {
            let exit = Resource::new(ResourceKind::Exit, Key::Unnamed, "".into());
            let exit = self.add_resource(Resource {
                supply: Supply::AllHolders,
                holders: keepers.clone(),
                ..exit
            });
            self.link(launcher, exit);
        }
        self.graph.keep_alive = keepers;
    }
}
