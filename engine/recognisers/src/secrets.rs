//! Hides the passwords in text that comes from the target's values.

use std::sync::LazyLock;

use regex::Regex;

/// What is printed in a password's place.
const MASK: &str = "***";

/// Each pattern has what comes before the password as its first group.
static PASSWORDS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let quoted = r#"'(?:[^']|'')*'?|"[^"]*"?"#;
    [
        // In a URL, before the host. A text that was cut may end before the `@`.
        r"(://[^/:@\s]*:)(?:[^\s/]*(@)|[^\s/@]*[^\d\s/@][^\s/@]*$)".to_owned(),
        r"(?i)(jdbc:oracle:\w+:[^/@\s]*/)[^@\s]*".to_owned(),
        format!(r#"(?i)((?:password|passwd|pwd|secret)\w*"?\s*[=:]\s*)(?:{quoted}|[^\s&;,]+)"#),
        format!(r"(?i)(password\s*\(?\s*|identified\s+(?:with\s+\S+\s+)?by\s+)(?:{quoted})"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the pattern is a constant"))
});

/// `text` without the passwords in its URLs, its `password=` settings and its SQL.
pub fn without_passwords(text: &str) -> String {
    let masked = format!("${{1}}{MASK}${{2}}");
    PASSWORDS.iter().fold(text.to_owned(), |text, pattern| {
        pattern.replace_all(&text, &masked).into_owned()
    })
}

/// The value of a setting, which is hidden whole if its name says that it is a password.
pub fn setting(name: &str, value: &str) -> String {
    let name = name.to_ascii_lowercase();
    if ["password", "passwd", "pwd", "secret"]
        .iter()
        .any(|word| name.contains(word))
    {
        MASK.to_owned()
    } else {
        without_passwords(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hidden_and_the_rest_is_kept() {
        let cases = [
            (
                "jdbc:postgresql://ada:p@ss@db:5432/x",
                "jdbc:postgresql://ada:***@db:5432/x",
            ),
            ("amqp://ada:hunt", "amqp://ada:***"),
            ("http://db:5432", "http://db:5432"),
            (
                "jdbc:h2:mem:x;USER=sa;PASSWORD=hunter2;MODE=a",
                "jdbc:h2:mem:x;USER=sa;PASSWORD=***;MODE=a",
            ),
            (
                "jdbc:oracle:thin:ada/hunter2@db:1521",
                "jdbc:oracle:thin:ada/***@db:1521",
            ),
            (
                "create user ada password 'it''s' admin",
                "create user ada password *** admin",
            ),
            (
                "ALTER USER a IDENTIFIED BY 'cut sho",
                "ALTER USER a IDENTIFIED BY ***",
            ),
            (
                "select password from users where id = 'a'",
                "select password from users where id = 'a'",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(without_passwords(text), expected);
        }
        assert_eq!(setting("dbPassword", "hunter2"), "***");
    }
}
