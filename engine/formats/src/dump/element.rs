//! A frame's text, as any of the dump formats prints it, split into its parts.

use jweft_model::{Frame, FrameKind, Method};

/// The parts of one frame.
pub struct Element {
    /// The loader and module, as in `java.base/`.
    pub origin: String,
    pub method: Method,
    pub line: i32,
    pub kind: FrameKind,
    /// `getStackTrace()` leaves it out.
    pub hidden: bool,
}

/// The JDK's methods that are marked as hidden, and that most stacks have.
const HIDDEN: [(&str, &str); 8] = [
    ("java.lang.Thread", "runWith"),
    ("java.lang.VirtualThread", "yieldContinuation"),
    ("java.lang.VirtualThread$VThreadContinuation$1", "run"),
    ("jdk.internal.vm.Continuation", "enter"),
    ("jdk.internal.vm.Continuation", "enter0"),
    ("jdk.internal.vm.Continuation", "yield"),
    ("jdk.internal.vm.Continuation", "yield0"),
    ("jdk.internal.vm.Continuation", "yieldImpl"),
];

impl Element {
    /// Reads `StackTraceElement.toString()`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::split(text, false)
    }

    /// Reads `jstack`'s form, which has the module inside the brackets.
    pub fn parse_jstack(text: &str) -> Option<Self> {
        Self::split(text, true).map(Self::hiding)
    }

    /// Reads a `StackTraceElement` from JMX, whose stacks have the hidden frames too.
    pub fn parse_jmx(text: &str) -> Option<Self> {
        Self::parse(text).map(Self::hiding)
    }

    /// Reads the Serviceability Agent's `a.B.run(int) @bci=7, line=38 (Interpreted frame)`.
    pub fn parse_agent(text: &str) -> Option<Self> {
        let (call, place) = text.split_once(" @bci=")?;
        let (class, name) = call.split_once('(')?.0.rsplit_once('.')?;
        let place = match place.split_once("line=") {
            Some((_, line)) => &format!("Unknown Source:{}", line.split([' ', ',']).next()?),
            None if place.starts_with("0 ") => "Native Method",
            None => "Unknown Source",
        };
        let mut element = Self::new(String::new(), class, name, place);
        element.hidden = class.contains("$$Lambda");
        Some(element.hiding())
    }

    fn hiding(mut self) -> Self {
        let (class, name) = (&*self.method.class, &*self.method.name);
        self.hidden |= !split_hidden_suffix(class).1.is_empty()
            || class.starts_with("java.lang.invoke.") && class.ends_with("$Holder")
            || HIDDEN.contains(&(class, name));
        self
    }

    fn split(text: &str, has_module_inside: bool) -> Option<Self> {
        let (call, place) = text.trim().strip_suffix(')')?.rsplit_once('(')?;
        let (path, name) = call.rsplit_once('.')?;
        let after_slash = |text: &str| text.rfind('/').map_or(0, |slash| slash + 1);
        let (before, class) = path.split_at(after_slash(split_hidden_suffix(path).0));
        let (inside, place) = place.split_at(if has_module_inside {
            after_slash(place)
        } else {
            0
        });
        Some(Self::new([before, inside].concat(), class, name, place))
    }

    /// Reads a javacore's `java/lang/Object.wait(Object.java:221(Compiled Code))`.
    pub fn parse_javacore(text: &str) -> Option<Self> {
        let text = text.trim().strip_suffix(')')?;
        let compiled = text.strip_suffix("(Compiled Code)");
        let (call, place) = compiled.unwrap_or(text).rsplit_once('(')?;
        let (class, name) = call.rsplit_once('.')?;
        let place = if place.starts_with("Bytecode PC:") {
            "Unknown Source"
        } else {
            place
        };
        let mut element = Self::new(String::new(), &dotted(class), name, place);
        if element.kind == FrameKind::Unknown {
            element.kind = compiled.map_or(FrameKind::Interpreted, |_| FrameKind::Compiled);
        }
        Some(element.hiding())
    }

    fn new(origin: String, class: &str, name: &str, place: &str) -> Self {
        let numbered = place
            .rsplit_once(':')
            .and_then(|(file, line)| Some((Some(file), line.parse().ok()?)));
        let (file, line) = match place {
            "Native Method" => (None, Frame::NATIVE_LINE),
            "Unknown Source" | "Redefined" => (None, Frame::NO_LINE),
            _ => numbered.unwrap_or((Some(place), Frame::NO_LINE)),
        };
        Self {
            origin,
            method: Method {
                class: class.into(),
                name: name.into(),
                descriptor: "".into(),
                file: file.map(Into::into),
                holder: None,
            },
            line,
            hidden: false,
            kind: if line == Frame::NATIVE_LINE {
                FrameKind::NativeMethod
            } else {
                FrameKind::Unknown
            },
        }
    }
}

/// An internal class name as Java spells it.
pub fn dotted(internal: &str) -> String {
    let (stem, suffix) = split_hidden_suffix(internal);
    stem.replace('/', ".") + suffix
}

/// A hidden class's name ends in a slash and a number, with which no other name starts.
fn split_hidden_suffix(class: &str) -> (&str, &str) {
    let starts_number =
        |&slash: &usize| class[slash + 1..].starts_with(|c: char| c.is_ascii_digit());
    class.split_at(
        class
            .rfind('/')
            .filter(starts_number)
            .unwrap_or(class.len()),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parts(element: Option<Element>) -> String {
        let Element {
            origin,
            method,
            line,
            ..
        } = element.unwrap();
        let file = method.file.as_deref().unwrap_or("-");
        format!("{origin}|{}|{}|{file}|{line}", method.class, method.name)
    }

    #[test]
    fn every_form_of_a_stack_trace_element_splits_into_its_parts() {
        for (text, expected) in [
            (
                "java.base/java.lang.Thread.sleep(Thread.java:509)",
                "java.base/|java.lang.Thread|sleep|Thread.java|509",
            ),
            (
                "web/shop@1.2/a.B.<init>(Native Method)",
                "web/shop@1.2/|a.B|<init>|-|-2",
            ),
            ("web//B.run(B.java)", "web//|B|run|B.java|-1"),
            (
                "m/a.B$$Lambda/0x01f8.run(Unknown Source)",
                "m/|a.B$$Lambda/0x01f8|run|-|-1",
            ),
            ("T.waits (for ever)(T.kt:3)", "|T|waits (for ever)|T.kt|3"),
            (
                "a.B$$Lambda$1/8347.run(Unknown Source)",
                "|a.B$$Lambda$1/8347|run|-|-1",
            ),
            ("B.run(a/B.kt:3)", "|B|run|a/B.kt|3"),
        ] {
            assert_eq!(parts(Element::parse(text)), expected);
        }
        assert_eq!(
            parts(Element::parse_jstack(
                "java.lang.Object.wait0(java.base@25/Native Method)"
            )),
            "java.base@25/|java.lang.Object|wait0|-|-2"
        );
    }

    #[test]
    fn a_javacores_frame_gets_javas_own_names() {
        for (text, expected) in [
            ("a/b/C.run(C.java:7(Compiled Code))", "|a.b.C|run|C.java|7"),
            (
                "a/C$$Lambda/0x0f.run(Bytecode PC:4)",
                "|a.C$$Lambda/0x0f|run|-|-1",
            ),
            ("a/C.wait(Native Method)", "|a.C|wait|-|-2"),
        ] {
            assert_eq!(parts(Element::parse_javacore(text)), expected);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_frame_that_parses_keeps_all_its_text(text in r"[aé./@0x$]{0,12}\([a.:1é]{0,5}\)") {
            if let Some(Element { origin, method, .. }) = Element::parse(&text) {
                let call = format!("{origin}{}.{}(", method.class, method.name);
                prop_assert!(text.starts_with(&call));
            }
        }
    }
}
