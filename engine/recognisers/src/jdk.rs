//! The JDK's classes that threads wait in, and its executors.

pub mod barrier;
pub mod blocking_queue;
pub mod file;
pub mod fork_join;
pub mod future_task;
pub mod http_client;
pub mod piped_stream;
pub mod process;
pub mod socket;
pub mod stamped_lock;
pub mod thread_pool;
pub mod timer;
