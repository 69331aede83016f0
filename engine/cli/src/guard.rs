//! Turns a panic into a message, so that a bug in jweft never takes a debugger with it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once, PoisonError};

/// What the last panic said, and where. Not per thread, since a worker's panic surfaces on the thread that waits.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Runs `work`, and reports a panic as one line. The caller must then drop whatever `work` was changing.
pub fn guard<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    let last_panic = || LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    HOOK.call_once(|| {
        let standard = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            *last_panic() = panic.to_string().replace('\n', " ");
            if std::env::var_os("RUST_BACKTRACE").is_some() {
                standard(panic);
            }
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| {
        format!(
            "internal error: jweft {}. This is a bug in jweft; please report it",
            last_panic()
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_one_line_with_its_place_and_text() {
        let message = super::guard(|| panic!("planted")).unwrap_err();
        assert!(
            message.contains("guard.rs") && message.contains("planted"),
            "{message}"
        );
        assert_eq!(message.lines().count(), 1);
    }
}
