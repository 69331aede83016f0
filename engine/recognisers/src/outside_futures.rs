//! The futures that the JDK completes when something happens outside the process.

use jweft_classlib::ObjectRef;
use jweft_model::Result;
use jweft_snapshot::{Facts, ResourceKind};

use crate::jdk::http_client::{PACKAGE, reply_to};

/// The stages of a chain whose captured objects are searched.
const MOST_STAGES: usize = 16;

/// Whether a future of this class was made by the JDK's `HttpClient`, or follows one that was.
pub fn is_of_http_client(class: &str) -> bool {
    class.starts_with(PACKAGE)
}

/// What completes the `head` of a chain whose stages have these functions, if that is a peer or a child process.
pub fn outside_cause(
    head: ObjectRef,
    functions: &[ObjectRef],
) -> Result<Option<(ResourceKind, Facts)>> {
    let (class, Some(first)) = (head.class_name()?, functions.first()) else {
        return Ok(None);
    };
    let is_exit = &*class == "java.lang.ProcessHandleImpl$ExitCompletion";
    // The application can make futures of the client's class too, so the first stage must be the client's as well.
    if !(is_exit || is_of_http_client(&class) && is_of_http_client(&first.class_name()?)) {
        return Ok(None);
    }
    let starts = functions.iter().copied().take(MOST_STAGES);
    let captured = (head.objects()).near(starts, (1, 16 * MOST_STAGES), |_| false)?;
    if !is_exit {
        return Ok(Some((ResourceKind::Socket, reply_to(captured.objects())?)));
    }
    let mut facts = Facts::default();
    for object in captured.objects() {
        if object.is_any_of(&["java.lang.ProcessImpl", "java.lang.ProcessHandleImpl"])? {
            facts.name = Some(object.field("pid")?.int()?.to_string());
            break;
        }
    }
    Ok(Some((ResourceKind::Process, facts)))
}
