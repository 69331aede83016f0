//! What a thread waits for when it is inside a class that jweft knows, and what executors there are: one small file for
//! each family of the JDK's classes, and for each library.
//!
//! A recogniser reads objects. It knows nothing of the wait-for graph or of text. The crate depends on
//! `jweft-classlib`, `jweft-snapshot` and `jweft-model`.

mod executor;
mod jdk;
pub mod kotlin;
mod libraries;
mod outside_futures;
mod recogniser;
mod request;
mod secrets;
mod sql;

use jweft_model::{StackId, Stacks, frames};

pub use executor::{Executor, ExecutorFamily, Room};
pub use libraries::reactive::Pipeline;
pub use outside_futures::{is_of_http_client, outside_cause};
pub use recogniser::{Found, Holders, Recogniser, Suspension, Waiter};
pub use request::{brief_text, named_texts};
pub use secrets::masked_setting;
pub use sql::statement_among;

/// Every recogniser.
const ALL: &[&dyn Recogniser] = &[
    &jdk::barrier::Barrier,
    &jdk::blocking_queue::BlockingQueue,
    &jdk::file::File,
    &jdk::fork_join::ForkJoin,
    &jdk::future_task::FutureTask,
    &jdk::http_client::HttpClient,
    &jdk::piped_stream::PipedStream,
    &jdk::process::Process,
    &jdk::socket::Socket,
    &jdk::stamped_lock::StampedLock,
    &jdk::thread_pool::ThreadPool,
    &kotlin::dispatchers::RunBlocking,
    &libraries::commons_pool::CommonsPool,
    &libraries::hikari::Hikari,
    &libraries::http_client::HttpClient,
    &libraries::log4j::Log4j,
    &libraries::logback::Logback,
    &libraries::netty::Netty,
    &libraries::okhttp::OkHttp,
    &libraries::tomcat::Tomcat,
];

/// Every family of executors.
pub const EXECUTORS: &[&dyn ExecutorFamily] = &[
    &jdk::fork_join::ForkJoin,
    &jdk::thread_pool::ThreadPool,
    &jdk::timer::Timer,
    &kotlin::dispatchers::Limited,
    &kotlin::dispatchers::Scheduler,
    &libraries::jetty::Jetty,
    &libraries::netty::Netty,
    &libraries::okhttp::OkHttp,
    &libraries::tomcat::Tomcat,
];

/// The most frames of the JDK's between a wait and the code that asked for it.
const JDK_FRAMES: usize = 40;

/// The recognisers for the threads that wait with this stack, each with the index of the frame that it knows. They are
/// chosen by the JDK's frames at the top and by the first one beneath. The outermost comes first.
pub fn choose(stacks: &Stacks, stack: StackId) -> Vec<(&'static dyn Recogniser, usize)> {
    let mut chosen = Vec::<(&dyn Recogniser, usize)>::new();
    let mut last = None;
    for (depth, frame) in stacks.frames(stack).take(JDK_FRAMES).enumerate() {
        let method = stacks.method_of(frame);
        if let Some(index) = ALL.iter().position(|it| it.knows(&method)) {
            if last.replace(index) == Some(index) {
                chosen.pop();
            }
            chosen.push((ALL[index], depth));
        }
        if !frames::is_jdk(&method.class) {
            break;
        }
    }
    chosen.reverse();
    chosen
}
