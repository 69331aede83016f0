//! Threads that a debugger or another agent keeps from running.

use jweft_model::Result;

use super::Survey;

impl Survey<'_> {
    pub fn find_suspended(&mut self) -> Result<()> {
        for index in 0..self.graph.thread_count() {
            if self.graph.thread(index).on_os.is_none() {
                continue;
            }
            self.attempt("a suspended thread would be missed", |survey| {
                if survey.reader.vm.is_suspended(survey.graph.thread(index))? {
                    survey.graph.suspended.insert(index);
                }
                Ok(())
            })?;
        }
        self.attempt(
            "a wait for a debugger would be missed",
            Self::find_wait_for_debugger,
        )
    }

    /// With `suspend=y` the JDWP agent holds `main` before its first Java frame, and the VM has no record of that.
    fn find_wait_for_debugger(&mut self) -> Result<()> {
        let named = |wanted: fn(&str) -> bool| {
            (0..self.graph.thread_count()).find(|&index| {
                let thread = self.graph.thread(index);
                !thread.is_virtual && wanted(&thread.name)
            })
        };
        let listener = named(|name| name.starts_with("JDWP Transport Listener"));
        let (Some(_), Some(main)) = (listener, named(|name| name == "main")) else {
            return Ok(());
        };
        // A program that embeds a JVM leaves `main` without frames too, but in native code.
        if self.graph.thread(main).vm_state != Some("BLOCKED") {
            return Ok(());
        }
        let vm = self.reader.vm;
        let thread = self.graph.trace(vm, main)?;
        let has_no_frames = thread.stack.is_some_and(|stack| {
            vm.stacks().frames(stack).next().is_none() && vm.stacks().end(stack).error().is_none()
        });
        if has_no_frames
            && vm
                .heap()
                .boot_class("sun.launcher.LauncherHelper")?
                .is_none()
        {
            self.graph.suspended.insert(main);
        }
        Ok(())
    }
}
