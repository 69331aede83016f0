//! The subscriptions of Reactor and RxJava that threads block on. The subscriber stands for one, and it has the name
//! of its thread.

use std::time::Duration;

use jweft_model::{End, Result, Slot, State, TaskKind, Thread};
use jweft_recognisers::Pipeline;

use super::running::{Entry, object_in};
use super::{Activity, Found, Links, TaskReader};

impl TaskReader<'_> {
    pub(super) fn read_subscriptions(&self, found: &mut Found) -> Result<()> {
        if !self.classes.keys().any(|it| Pipeline::is_subscriber(it)) {
            return Ok(());
        }
        let choose = |slots: &[Slot]| {
            let mut objects = slots.iter().filter_map(object_in);
            Ok(objects.find(|&it| {
                self.parts
                    .objects
                    .at(it)
                    .class_name()
                    .is_ok_and(|it| Pipeline::is_subscriber(&it))
            }))
        };
        for entry in self.entries(|method, _| Pipeline::blocks_in(method), &choose)? {
            (self.session.warnings()).survive(
                "a subscription is missing",
                self.add_subscription(&entry, found),
            )?;
        }
        Ok(())
    }

    fn add_subscription(&self, entry: &Entry, found: &mut Found) -> Result<()> {
        let objects = self.parts.objects;
        let pipeline = Pipeline::read(objects.at(entry.object))?;
        let frames = pipeline
            .functions
            .iter()
            .map(|&it| self.function_frame(objects.heap.class_of(it)?));
        let task = Thread {
            library_task: Some(TaskKind::Subscription),
            continuation: Some(entry.object),
            name: self.threads[entry.thread as usize].name.clone(),
            state: Some(State::Waiting),
            stack: Some(
                self.session
                    .vm()
                    .stacks()
                    .intern(&frames.collect::<Result<Vec<_>>>()?, End::Bottom),
            ),
            ..Thread::default()
        };
        let start = found.functions.len() as u32;
        found.functions.extend(pipeline.functions);
        let links = Links {
            time_limit: pipeline.is_timed.then_some(Duration::ZERO),
            functions: start..found.functions.len() as u32,
            ..Links::new(Activity::Waits(pipeline.wait))
        };
        found.add(task, links);
        Ok(())
    }
}
