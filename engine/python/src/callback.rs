//! Calls back into Python from beneath the engine, which has no way to carry an exception.
//!
//! Any callback may raise, since that is how Ctrl-C arrives. The exception waits here while the engine winds down as
//! if cancelled, and is raised again at the way out.

use std::cell::RefCell;

use pyo3::prelude::*;

thread_local! {
    static PENDING: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// The result of `callback`; `None` if it or an earlier one raised.
pub(crate) fn call<T>(callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
    if PENDING.with_borrow(Option::is_some) {
        return None;
    }
    Python::attach(callback)
        .map_err(|raised| PENDING.set(Some(raised)))
        .ok()
}

/// Runs the engine. After an `Err`, which is a panic or a callback's exception, its caches can't be trusted.
pub(crate) fn enter<T>(work: impl FnOnce() -> T) -> PyResult<T> {
    let outcome = jweft_cli::guard(work);
    match PENDING.take() {
        Some(raised) => Err(raised),
        None => outcome.map_err(crate::error),
    }
}
