//! Hides the passwords in text that comes from the target's values.
//!
//! Every syntax quotes in its own way, so no rule looks for a password's closing quote. They hide too much instead.

use std::sync::LazyLock;

use jweft_classlib::ObjectRef;
use jweft_model::Result;
use regex::Regex;

/// What is printed in a password's place.
pub const MASK: &str = "***";
/// The characters that are read beyond those that are shown, since only the `@` after some passwords tells them.
const LOOK_AHEAD: usize = 300;
/// The parts of a name that say that it is a password's. `pass` counts only where a word ends with it.
const NAMES: &str =
    r"passw|passphrase|passcode|pass\b|pass[_\d]|(?-i:[pP]ass[A-Z])|pwd|secret|credential|api.?key";

static NAME: LazyLock<Regex> = LazyLock::new(|| compile(NAMES));

/// What a group captures is hidden. An alternative without a group keeps the later ones off its text.
static PASSWORDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let logins = [
        // A URL's password may hold any character, so it ends at the last `@`.
        r"[\w:+.-]*://[^/:\s\[]*:(.*)@",
        // Without an `@`, whatever is no port.
        r#"[\w:+.-]*://[^/:\s\[]*:(\d*[^\d\s/?#;,)'"]\S*)"#,
        r"[\w:+.-]*://",
        r"jdbc:oracle:\w+:[^/@\s]*/(?:(.*)@|(.*))",
        r"jdbc:oracle:\w+:",
        // `user:password@host` and `user/password@host`.
        r"[\w.-]+:(\S+)@",
        r"(?:^|\s)\w+/(\S+)@",
    ];
    [
        compile(&logins.join("|")),
        // After a password's name, everything from the first value on.
        compile(&format!(
            r#"(?:{NAMES})[^=:>'"${{(]*(?:["']?[=:>]\s*(.+)|(['"${{(].*))"#
        )),
        // SQL and command lines need neither a sign nor quotes.
        compile(r"password\s+from\b|(?:password|\bidentified(?:\s+by)?)\s+([^=:\s].*)"),
    ]
});

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?is){pattern}")).expect("the pattern is a constant")
}

/// Whether the name of a field, a key or a thread-local says that its value is a password.
pub fn names_password(name: &str) -> bool {
    NAME.is_match(name)
}

/// The first `most` characters of a string or a string builder, without passwords, and with `...` if it goes on.
pub fn masked_start(text: ObjectRef, most: usize) -> Result<String> {
    Ok(mask(&text.start(most + LOOK_AHEAD)?, most))
}

/// The value of a property, or with an empty `name` a part of a command line, without passwords, tokens and keys.
pub fn masked_setting(name: &str, value: &str) -> String {
    const MORE_NAMES: &str = r"token(?:\b|_)|(?:key|pw|jwt|dsn|sig|signature|webhook|headers|cookie|auth|authorization)\b";
    static SECRET_NAME: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!("{NAMES}|{MORE_NAMES}")));
    // All that follows one of these is hidden.
    static LEAD: LazyLock<Regex> = LazyLock::new(|| {
        let leads = [
            &format!(r"(?:{NAMES}|{MORE_NAMES})[\w.-]*="),
            &format!(r"(?:^|\s)-[\w.-]*(?:{NAMES}|{MORE_NAMES})[\w.-]*\s"),
            r"(?:^|\s)(?:-u|--user)\s+[^\s:]*:",
            r"\b(?:bearer|basic)\s",
            r"-----BEGIN ",
            r"hooks\.slack\.com/",
            r"(?-i:\b(?:eyJ|[sr]k_(?:live|test)_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA))",
        ];
        compile(&leads.join("|"))
    });
    // A URL's user who has no password is a token.
    static USER: LazyLock<Regex> = LazyLock::new(|| compile(r"://[^/:@\s]+@"));
    if matches!(value, "true" | "false") || name.starts_with("java.") && name.ends_with(".path") {
        return value.into();
    } else if SECRET_NAME.is_match(name) {
        return MASK.into();
    }
    let value = USER.replace_all(value, format!("://{MASK}@"));
    let value = mask(&value, usize::MAX);
    (LEAD.find(&value)).map_or(value.clone(), |it| format!("{}{MASK}", &value[..it.end()]))
}

/// The first `most` characters of `text`, without the passwords in its URLs, its settings and its SQL.
fn mask(text: &str, most: usize) -> String {
    let mut hidden = vec![false; text.len()];
    for found in PASSWORDS.iter().flat_map(|it| it.captures_iter(text)) {
        for password in found.iter().skip(1).flatten() {
            hidden[password.range()].fill(true);
        }
    }
    let mut shown = String::new();
    for (count, (at, character)) in text.char_indices().enumerate() {
        if count == most {
            return shown + "...";
        } else if !hidden[at] {
            shown.push(character);
        } else if at == 0 || !hidden[at - 1] {
            shown += MASK;
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_masked(cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_eq!(mask(text, 200), *expected);
        }
    }

    #[test]
    fn a_setting_is_hidden_by_its_name_or_its_form() {
        for (name, value) in [
            ("stripe.key", "SECRET"),
            ("db.pw", "SECRET"),
            ("GITHUB_TOKEN", "SECRET"),
            ("storage", "Name=shop;AccountKey=SECRET"),
            ("id", "eyJSECRET.x.y"),
            ("pem", "-----BEGIN RSA PRIVATE KEY-----SECRET"),
            ("origin", "https://SECRET@git.example/x"),
            ("", "-Dheader=Bearer SECRET"),
            ("", "Shop --key SECRET"),
            ("", "curl -u admin:SECRET"),
        ] {
            assert!(
                !masked_setting(name, value).contains("SECRET"),
                "{name}={value}"
            );
        }
        for (name, value) in [
            ("java.class.path", "auth-api.jar:credentials.jar:shop.jar"),
            ("mail.smtp.auth", "true"),
            ("max.tokens", "4096"),
            ("", "Shop --name auth --port 8080"),
        ] {
            assert_eq!(masked_setting(name, value), value);
        }
    }

    #[test]
    fn the_password_before_a_host_is_hidden() {
        assert_masked(&[
            (
                "jdbc:postgresql://ada:p@ss@db:5432/x",
                "jdbc:postgresql://ada:***@db:5432/x",
            ),
            ("postgres://ada:ab/x@db/y", "postgres://ada:***@db/y"),
            (
                "postgres://ada@corp:12/é x@db/y",
                "postgres://ada@corp:***@db/y",
            ),
            ("redis://:x@db", "redis://:***@db"),
            ("amqp://ada:hunt", "amqp://ada:***"),
            (
                "jdbc:oracle:thin:ada/x@db:1521",
                "jdbc:oracle:thin:ada/***@db:1521",
            ),
            (
                r#"jdbc:oracle:thin:ada/"p@x"@db"#,
                "jdbc:oracle:thin:ada/***@db",
            ),
            ("ada:x@tcp(db:3306)/y", "ada:***@tcp(db:3306)/y"),
            ("sqlplus ada/x@db", "sqlplus ada/***@db"),
        ]);
    }

    #[test]
    fn a_setting_is_hidden_with_all_that_follows_it() {
        assert_masked(&[
            (
                "jdbc:h2:mem:x;USER=sa;PASSWORD=a;b",
                "jdbc:h2:mem:x;USER=sa;PASSWORD=***",
            ),
            ("Server=db;Password={a;x}", "Server=db;Password=***"),
            ("mysql://ada:x@db/y?pass=x", "mysql://ada:***@db/y?pass=***"),
            (r#"{"credentials": ["a\"", "x"]}"#, r#"{"credentials": ***"#),
            ("<pwd>x</pwd>", "<pwd>***"),
        ]);
    }

    #[test]
    fn a_password_in_sql_is_hidden_however_it_is_quoted() {
        assert_masked(&[
            (
                "create user ada password 'it''s' admin",
                "create user ada password ***",
            ),
            (
                "ALTER USER a IDENTIFIED BY x",
                "ALTER USER a IDENTIFIED BY ***",
            ),
            (
                "ALTER USER a IDENTIFIED WITH p AS 'x'",
                "ALTER USER a IDENTIFIED ***",
            ),
            ("alter role a password E'x'", "alter role a password ***"),
            ("alter role a password\n$$x$$", "alter role a password\n***"),
            ("SET PASSWORD FOR a = 'x'", "SET PASSWORD ***"),
            (
                "insert into u (pwd) values ('x')",
                "insert into u (pwd) values ***",
            ),
        ]);
    }

    #[test]
    fn text_without_a_password_is_kept() {
        for text in [
            "http://db:5432",
            "http://[::1]:80/passengers?trace=42",
            "ssh://ada@db/x",
            "jdbc:oracle:thin:@db:1521/x",
            "ada@example.com",
            "select password from users",
            "select * from orders where customer = 'a'",
        ] {
            assert_eq!(mask(text, 200), text);
        }
    }

    #[test]
    fn a_cut_inside_a_password_shows_none_of_it() {
        assert_eq!(mask("ada:hunter2@tcp(db)", 8), "ada:***...");
    }

    #[test]
    fn names_tell_passwords() {
        for name in [
            "dbPassword",
            "Login.pass",
            "DB_PASS",
            "passHash",
            "credentials",
            "apiKey",
        ] {
            assert!(names_password(name), "{name}");
        }
        assert!(!names_password("passenger"));
    }
}
