//! SQL for a page that must hold no request's data.

use std::sync::LazyLock;

use jweft_snapshot::WaitGraph;
use regex::Regex;

/// Cuts each statement that a pool's borrower runs.
pub fn cut_at_literals(graph: &mut WaitGraph) {
    let pools = (graph.resources.iter_mut()).filter(|it| !it.facts().loans.is_empty());
    for loan in pools.flat_map(|it| &mut it.facts_mut().loans) {
        loan.sql = loan.sql.as_deref().map(before_literals);
    }
}

/// Dialects disagree on where a literal or a comment ends, so all that follows the start of one is left out.
fn before_literals(sql: &str) -> String {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"['"$#{]|--|/\*|//|\b\d"#).expect("the pattern is valid"));
    (START.find(sql)).map_or(sql.into(), |it| format!("{}…", &sql[..it.start()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_ends_before_its_first_literal_or_comment() {
        for (sql, kept) in [
            (
                "select a1 from t2 where b = ?",
                "select a1 from t2 where b = ?",
            ),
            (r"update t set b = 'x\' y' where c", "update t set b = …"),
            ("delete from t where id=4711", "delete from t where id=…"),
            ("select $x$text$x$", "select …"),
            ("call nap(?) /* trace-42 */", "call nap(?) …"),
            ("call nap(?) -- trace-42", "call nap(?) …"),
        ] {
            assert_eq!(before_literals(sql), kept);
        }
    }
}
