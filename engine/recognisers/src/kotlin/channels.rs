//! The channels that a coroutine has as part of its job: a flow's buffer, and an actor's mailbox.

use jweft_classlib::ObjectRef;
use jweft_model::{Object, Result};

use super::parts::{Part, Parts};
use super::{is, library_name};

/// How far, and through how many objects, a message is sought from its channel.
const IN_CHANNEL: (usize, usize) = (64, 2000);
/// The references between a message and its reply.
const IN_MESSAGE: usize = 2;

fn channel_of(job: ObjectRef, class: &str) -> Result<Option<Object>> {
    let channel = is(job, class)?.then(|| job.get("_channel")).transpose()?;
    Ok(channel.flatten().map(ObjectRef::object))
}

impl Parts<'_> {
    /// The channel of a coroutine that `flowOn` or `buffer` started, given its job and its outermost frame. Nobody else
    /// can send to that, whereas a `channelFlow` may hand its channel out.
    pub fn buffer_of_flow(&self, job: Object, outermost: Object) -> Result<Option<Object>> {
        let flow = self.objects.at(outermost).get("this$0")?;
        match flow.map(|it| is(it, "flow.internal.ChannelFlowOperatorImpl")) {
            Some(Ok(true)) => channel_of(self.objects.at(job), "channels.ProducerCoroutine"),
            other => other.transpose().map(|_| None),
        }
    }

    /// The channel of a coroutine that `actor` started. Others get only its sending end.
    pub fn mailbox(&self, job: Object) -> Result<Option<Object>> {
        let job = self.objects.at(job);
        let lazy = channel_of(job, "channels.LazyActorCoroutine")?;
        Ok(channel_of(job, "channels.ActorCoroutine")?.or(lazy))
    }

    /// The array or the node in which a channel keeps a message that is `reply`, or refers to it.
    pub fn cell_with(&self, channel: Object, reply: Object) -> Result<Option<Object>> {
        // A sender that waits in the channel leads to its own frames.
        let is_coroutines = |it| {
            self.of(it).is_ok_and(|it| {
                matches!(
                    *it,
                    Part::Cancellable { .. } | Part::Job(_) | Part::Frame(_)
                )
            })
        };
        let start = [self.objects.at(channel)];
        let near = self.objects.near(start, IN_CHANNEL, is_coroutines)?.found;
        let position = near.iter().position(|it| it.object.object() == reply);
        let referrer = |&it: &usize| near[it].from.as_ref().map(|it| it.0);
        let mut path = Vec::from_iter(std::iter::successors(position, referrer).skip(1));
        let mut cell = None;
        while let Some(&at) = path.last() {
            let class = near[at].object.class_name()?;
            let is_channels = library_name(&class).is_some()
                || matches!(&*class, "[Ljava.lang.Object;")
                || class.ends_with(".AtomicReferenceArray");
            if !is_channels {
                break;
            }
            cell = path.pop().map(|it| near[it].object.object());
        }
        Ok(cell.filter(|_| path.len() <= IN_MESSAGE))
    }
}
