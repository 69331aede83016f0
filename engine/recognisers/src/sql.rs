//! The SQL that the holder of a connection runs, whichever its driver.

use jweft_classlib::{ObjectRef, Objects};
use jweft_model::Result;

use crate::secrets::masked_start;

/// The most characters of a statement that are kept.
const LONGEST: usize = 500;
/// The words that statements begin with.
const VERBS: &str = "alter call create delete drop exec execute grant insert lock merge select truncate update with";

/// The statement among the objects of a thread's frames, innermost first: a string that reads as one, there or in a
/// field of one of the driver's statements.
pub fn statement_among<'a>(
    objects: Objects<'a>,
    slots: &[ObjectRef<'a>],
) -> Result<Option<String>> {
    let mut statements = Vec::new();
    for &object in slots {
        if let Some(text) = statement(object)? {
            return Ok(Some(text));
        }
        if object.class_name()?.contains("Statement") {
            statements.push(object);
        }
    }
    // A connection may cache other statements.
    let is_connection = |it| {
        objects
            .at(it)
            .class_name()
            .is_ok_and(|it| it.contains("Connection") || it.contains("Session"))
    };
    let near = objects.near(statements, (4, 400), is_connection)?;
    near.objects()
        .find_map(|object| statement(object).transpose())
        .transpose()
}

fn statement(object: ObjectRef) -> Result<Option<String>> {
    if !object.is_string()? {
        return Ok(None);
    }
    let text = object.start(LONGEST)?;
    let mut words = text
        .split(|c: char| c.is_whitespace() || "{(?=".contains(c))
        .filter(|it| !it.is_empty());
    let is_sql = words.next().is_some_and(|first| {
        VERBS
            .split(' ')
            .any(|verb| verb.eq_ignore_ascii_case(first))
    });
    (is_sql && words.next().is_some())
        .then(|| Ok(masked_start(object, LONGEST)?.trim().to_owned()))
        .transpose()
}
