//! Advice for readers who have no jweft.

use std::sync::LazyLock;

use regex::Regex;

const ASK: &str = "(That takes jweft: ask the page's sender.)";

/// The text, in which each line that advises one of jweft's commands or options says who can follow it.
pub fn for_readers(text: &str) -> String {
    // Names and statements are in quotes, and are passed over.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let advice =
            r"`(?:vthreads|cstack|jheap|jobject)\b| --(?:all|async|core|jdk|nth|pid|sysroot)\b";
        Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|({advice})"#)).expect("the pattern is valid")
    });
    let lines = text.split('\n').map(|line| {
        let line = match line.strip_suffix("; --all shows them.") {
            Some(start) => format!("{start}; `vthreads why --all` shows them."),
            None => line.to_owned(),
        };
        match TOKEN.captures_iter(&line).any(|it| it.get(1).is_some()) {
            true => format!("{line} {ASK}"),
            false => line,
        }
    });
    Vec::from_iter(lines).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_advice_that_needs_jweft_names_the_sender() {
        let text =
            "see `cstack --slots`.\nraise -Xmx, or try `jstack -l`.\n#3 \"a \\\" --pid\" waits\n";
        assert_eq!(
            for_readers(text),
            text.replacen('\n', &format!(" {ASK}\n"), 1)
        );
        assert_eq!(for_readers("use --core"), format!("use --core {ASK}"));
    }

    #[test]
    fn what_is_not_shown_is_left_to_why() {
        assert_eq!(
            for_readers("2 more not shown; --all shows them."),
            format!("2 more not shown; `vthreads why --all` shows them. {ASK}")
        );
    }
}
