//! Where a thread is, in the few words that one line has room for.

use jweft_model::text::{Label, Shortened};
use jweft_model::{FrameId, MethodId, Stacks, Thread, frames};

/// Where a thread waits, in the application's terms.
pub fn place(stacks: &Stacks, thread: &Thread) -> Option<FrameId> {
    frames::top_of_application(stacks, thread.stack?)
}

/// ` at ` and a thread's [`place`], or nothing.
pub fn at(stacks: &Stacks, thread: &Thread) -> String {
    let text = place(stacks, thread).map(|frame| format!(" at {}", frames::Text(stacks, frame)));
    text.unwrap_or_default()
}

/// What makes two frames read alike, however they are run.
pub fn line(stacks: &Stacks, frame: FrameId) -> (MethodId, i32) {
    let frame = stacks.frame(frame);
    (frame.method, frame.line)
}

/// The name of its state.
pub fn state(thread: &Thread) -> &'static str {
    thread.state_name().unwrap_or("unreadable")
}

/// Its label in a line that has its address already.
pub fn title(thread: &Thread) -> String {
    let (name, quoted) = (&*thread.name, true);
    match thread.task_kind() {
        None => Label::of(thread).to_string(),
        Some(kind) if name.is_empty() => kind.name().into(),
        Some(kind) => format!("{} {}", kind.name(), Shortened { name, quoted }),
    }
}

/// "thread" or "task".
pub fn noun(thread: &Thread) -> &'static str {
    thread.task_kind().map_or("thread", |_| "task")
}
