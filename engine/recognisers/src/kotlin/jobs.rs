//! Jobs: their states, their parents and children, and their contexts.

use std::time::Duration;

use jweft_classlib::{CycleCheck, ObjectRef};
use jweft_model::{Error, Object, Result, Value};

use super::parts::{JobFields, Part, Parts};
use super::{atomic, is, library_name};

/// The elements of one context that are read.
const MOST_ELEMENTS: usize = 256;
const LONGEST_NAME: usize = 500;

/// How far a job has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    /// It is lazy, and nothing has started it.
    New,
    /// Its own code has yet to end.
    Active,
    /// Its own code has ended, and it waits for its children.
    Completing,
    /// It is complete.
    Done,
}

impl<'a> Parts<'a> {
    /// How far a job has come.
    pub fn job_state(&self, job: Object, fields: &JobFields) -> Result<JobState> {
        let Some(state) = self.get(job, fields.state)? else {
            return Ok(JobState::Done);
        };
        let object = self.objects.at(state);
        Ok(match *self.of(state)? {
            Part::JobNode => JobState::Active,
            Part::Finishing if atomic(object, "_isCompleting$volatile")?.int()? != 0 => {
                JobState::Completing
            }
            Part::Finishing => JobState::Active,
            Part::EmptyJob if object.field("isActive")?.boolean()? => JobState::Active,
            Part::EmptyJob | Part::InactiveJob => JobState::New,
            _ => JobState::Done,
        })
    }

    /// Whether an object is a job that has yet to complete.
    pub fn is_pending_job(&self, object: Object) -> Result<bool> {
        match &*self.of(object)? {
            Part::Job(fields) => Ok(self.job_state(object, fields)? != JobState::Done),
            _ => Ok(false),
        }
    }

    /// The job that a job is a child of.
    pub fn parent_job(&self, job: Object, fields: &JobFields) -> Result<Option<Object>> {
        let handle = self.get(job, fields.parent_handle)?;
        let parent = handle
            .map(|it| self.objects.at(it).get("job"))
            .transpose()?;
        Ok(parent.flatten().map(ObjectRef::object))
    }

    /// A job's child jobs, and the points of suspension that its cancellation would cancel.
    pub fn dependents(&self, job: Object, fields: &JobFields) -> Result<Vec<Object>> {
        let Some(state) = self.get(job, fields.state)?.map(|it| self.objects.at(it)) else {
            return Ok(Vec::new());
        };
        let nodes = match *self.of(state.object())? {
            Part::JobNode if is(state, "NodeList")? => self.ring(state)?,
            Part::JobNode => vec![state.object()],
            Part::Finishing | Part::InactiveJob => self.ring(state.field("list")?.required()?)?,
            _ => Vec::new(),
        };
        let mut found = Vec::new();
        for node in nodes.into_iter().map(|it| self.objects.at(it)) {
            let field = match library_name(&node.class_name()?) {
                Some("ChildHandleNode") => "childJob",
                Some("ChildContinuation") => "child",
                _ => continue,
            };
            found.extend(node.get(field)?.map(ObjectRef::object));
        }
        Ok(found)
    }

    /// The nodes of one of the library's circular lists, without its head.
    pub(super) fn ring(&self, head: ObjectRef<'a>) -> Result<Vec<Object>> {
        let (mut nodes, mut cycle, mut at) = (Vec::new(), CycleCheck::default(), head);
        loop {
            let mut next = atomic(at, "_next$volatile")?.required()?;
            if is(next, "internal.Removed")? {
                next = next.field("ref")?.required()?;
            }
            // Before 1.7, the record of an operation in progress may stand in for the next node.
            if next == head || !matches!(*self.of(next.object())?, Part::JobNode) {
                return Ok(nodes);
            }
            if cycle.has_returned(next.object()) {
                let at = head.object().address();
                return Err(Error::corrupt(
                    "the list",
                    at,
                    "its links don't lead back to its head",
                ));
            }
            nodes.push(next.object());
            at = next;
        }
    }

    /// The first element of a context that is `wanted`.
    fn element(&self, context: Object, wanted: impl Fn(&Part) -> bool) -> Result<Option<Object>> {
        let mut rest = Some(context);
        for _ in 0..MOST_ELEMENTS {
            let Some(context) = rest else { break };
            let element;
            (element, rest) = match *self.of(context)? {
                Part::Context { element, left } => {
                    (self.get(context, element)?, self.get(context, left)?)
                }
                _ => (Some(context), None),
            };
            if let Some(element) = element
                && wanted(&*self.of(element)?)
            {
                return Ok(Some(element));
            }
        }
        Ok(None)
    }

    /// The `CoroutineName` in a context. Untrusted text.
    pub fn name_in(&self, context: Object) -> Result<Option<String>> {
        let element = self.element(context, |it| matches!(it, Part::Name))?;
        let name = element.map(|it| self.objects.at(it).field("name")?.required());
        name.map(|it| it?.start(LONGEST_NAME)).transpose()
    }

    /// The job in a context.
    pub fn job_in(&self, context: Object) -> Result<Option<Object>> {
        self.element(context, |it| matches!(it, Part::Job(_)))
    }

    /// The time after which `withTimeout` cancels a job.
    pub fn time_limit(&self, job: Object, fields: &JobFields) -> Result<Option<Duration>> {
        let time = fields
            .time
            .as_ref()
            .map(|it| self.objects.heap.value(job, it));
        Ok(match time.transpose()? {
            Some(Value::Long(millis)) => Some(Duration::from_millis(millis.max(0) as u64)),
            _ => None,
        })
    }
}
