//! How text names the things that threads wait for.

use jweft_model::Kind;
use jweft_model::text::Safe;
use jweft_snapshot::{Key, ResourceKind};

/// `monitor 0x7f… (java.lang.Object)`, and the like.
pub fn name(kind: ResourceKind, key: Key, class: &str) -> String {
    let object = match key {
        Key::Object(object) => object.to_string(),
        Key::Hash(hash) => format!("@{hash:x}"),
        Key::Unnamed if kind == ResourceKind::ClassInit => String::new(),
        Key::Unnamed => return "an unpark or for input".into(),
    };
    // The application holds the lock or latch, and its synchronizer is a nested class of that.
    let short = match class.strip_prefix("java.util.concurrent.") {
        Some(rest) => rest
            .trim_start_matches("locks.")
            .split('$')
            .next()
            .unwrap_or(rest),
        None => class,
    };
    let spelled = class.starts_with('[').then(|| Kind::spell(class));
    let short = spelled.as_deref().unwrap_or(short);
    let noun = match kind {
        ResourceKind::ClassInit => return format!("the initializer of class {}", Safe(class)),
        ResourceKind::Carriers => return "a carrier".into(),
        ResourceKind::Future if class.ends_with("$Signaller") => {
            return format!("a CompletableFuture, through node {object}");
        }
        ResourceKind::Condition | ResourceKind::Future => {
            return format!("{} {object}", kind.name());
        }
        ResourceKind::Subtasks if class.contains("ThreadFlock") => {
            return format!("the threads of scope {object}");
        }
        ResourceKind::Subtasks => return format!("the threads of executor {object}"),
        ResourceKind::Lock | ResourceKind::ReadWriteLock | ResourceKind::StampedLock => "lock",
        ResourceKind::Notification => "a notify on monitor",
        ResourceKind::Park => "a signal from",
        ResourceKind::Join => "the end of thread",
        ResourceKind::Monitor | ResourceKind::Semaphore | ResourceKind::Latch => kind.name(),
    };
    format!("{noun} {object} ({})", Safe(short))
}
