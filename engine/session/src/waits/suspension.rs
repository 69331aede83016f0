//! Threads that a debugger or another agent keeps from running.

use jweft_model::{End, Result, VmState};

use super::GraphBuilder;

impl GraphBuilder<'_> {
    pub fn find_suspended(&mut self) -> Result<()> {
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            let missing = "a suspended thread would be missed";
            if thread.on_os.is_some()
                && self
                    .warnings
                    .survive(missing, self.vm.is_suspended(thread))?
                    == Some(true)
            {
                self.graph.suspended.insert(index);
            }
        }
        self.attempt(
            "a wait for a debugger would be missed",
            Self::find_wait_for_debugger,
        )
    }

    /// With `suspend=y` the JDWP agent holds `main` before its first Java frame, and the VM has no record of that.
    /// No code of the application has run by then, so the names are the JVM's own.
    fn find_wait_for_debugger(&mut self) -> Result<()> {
        let named = |wanted: fn(&str) -> bool| {
            let mut platform =
                (0..self.graph.thread_count()).take_while(|&it| !self.graph.thread(it).is_virtual);
            platform.find(|&index| wanted(&self.graph.thread(index).name))
        };
        let listener = named(|name| name.starts_with("JDWP Transport Listener"));
        let (Some(_), Some(main)) = (listener, named(|name| name == "main")) else {
            return Ok(());
        };
        let (thread, stacks) = (self.graph.thread(main), self.vm.stacks());
        let has_no_frames = (thread.stack)
            .is_some_and(|it| stacks.frames(it).next().is_none() && stacks.end(it) == End::Bottom);
        // A program that embeds a JVM leaves `main` without frames too, but in native code.
        if has_no_frames
            && thread.vm_state == Some(VmState::Blocked)
            && self
                .objects
                .heap
                .boot_class("sun.launcher.LauncherHelper")?
                .is_none()
        {
            self.graph.suspended.insert(main);
        }
        Ok(())
    }
}
