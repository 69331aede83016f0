//! What a debugger shows beside a C variable of one of JNI's types.

use jweft_model::text::Safe;
use jweft_model::{Lifetime, Result, Value};
use jweft_session::{COLLECTED, Content, STALE, Session};
use jweft_target::Address;

use crate::values::ContentRecord;

/// The text for a value whose type points to `pointee`: `_jmethodID`, `_jfieldID`, or any of `_jobject`'s family.
/// `os_tid` is the thread that has the variable. What can't be read gives its cause.
pub fn jni_text(session: &Session, pointee: &str, word: Address, os_tid: Option<u32>) -> String {
    let os_tid = os_tid.map(|tid| session.process().inner_tid(tid));
    let or_lack = |found: Option<String>, what| {
        found.unwrap_or_else(|| format!("<no {what} that is loaded has this id>"))
    };
    let text = match pointee {
        "_jmethodID" => session.jni_method(word).map(|it| or_lack(it, "method")),
        "_jfieldID" => session
            .jni_field(word, os_tid)
            .map(|it| or_lack(it, "field")),
        _ => reference(session, word, os_tid),
    };
    session.take_warnings();
    Safe(&text.unwrap_or_else(|error| format!("<{error}>"))).to_string()
}

fn reference(session: &Session, handle: Address, os_tid: Option<u32>) -> Result<String> {
    let Some(reference) = session.jni_reference(handle, os_tid)? else {
        return Ok(format!("<{STALE}>"));
    };
    if reference.object.is_none() {
        return Ok(format!("<{COLLECTED}>"));
    }
    let content = Content::previewed(session, Ok(Value::Reference(reference.object)))?;
    Ok(match reference.lifetime {
        Lifetime::Local => format!("-> {}", ContentRecord::new(&content)),
        lifetime => format!("({}) -> {}", lifetime.name(), ContentRecord::new(&content)),
    })
}
