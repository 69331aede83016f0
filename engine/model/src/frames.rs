//! Which of a stack's frames are shown, which are the application's, and how Java spells them.

use std::fmt::{self, Display};

use crate::text::Safe;
use crate::{Frame, FrameId, FrameKind, Inlined, Method, StackId, Stacks, Thread};

/// The frames of a stack that a trace shows, innermost first.
pub fn shown(stacks: &Stacks, stack: StackId, hidden: bool) -> impl Iterator<Item = FrameId> + '_ {
    stacks
        .frames(stack)
        .filter(move |&frame| hidden || !stacks.frame(frame).hidden)
}

/// [`shown`] for a thread or a group that may have no stack.
pub fn shown_of(
    stacks: &Stacks,
    stack: Option<StackId>,
    hidden: bool,
) -> impl Iterator<Item = FrameId> + '_ {
    stack
        .into_iter()
        .flat_map(move |stack| shown(stacks, stack, hidden))
}

/// The packages of the JDK.
const JDK: [&str; 8] = [
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
    "openj9.",
    "com.ibm.oti.",
    "com.ibm.jvm.",
];

/// The packages of libraries that services are built on: servers, clients, drivers, pools, loggers and runtimes.
const LIBRARIES: &str = "akka. ch.qos.logback. clojure. com.amazonaws. com.datastax. com.fasterxml. \
    com.github.benmanes.caffeine. com.google.common. com.google.inject. com.google.protobuf. com.hazelcast. com.lmax. \
    com.mchange. com.microsoft.sqlserver. com.mongodb. com.mysql. com.rabbitmq. com.zaxxer. feign. groovy. io.grpc. \
    io.helidon. io.ktor. io.lettuce. io.micrometer. io.micronaut. io.netty. io.opentelemetry. io.quarkus. io.reactivex. \
    io.smallrye. io.undertow. io.vertx. jakarta. kotlin. kotlinx. okhttp3. okio. oracle.jdbc. oracle.net. org.apache. \
    org.codehaus. org.eclipse.jetty. org.glassfish. org.h2. org.hibernate. org.jboss. org.jctools. org.jooq. org.junit. \
    org.mariadb. org.postgresql. org.quartz. org.redisson. org.slf4j. org.springframework. org.sqlite. org.xnio. \
    reactor. redis.clients. retrofit2. scala. software.amazon.";

/// Whether a class belongs to the JDK. The VM's stubs do.
pub fn is_jdk(class: &str) -> bool {
    class.is_empty() || JDK.iter().any(|package| class.starts_with(package))
}

/// Whether a class belongs to the JDK or to a well-known library, so that its frames seldom explain anything.
pub fn is_library(class: &str) -> bool {
    is_jdk(class)
        || LIBRARIES
            .split(' ')
            .any(|package| class.starts_with(package))
}

/// Whether a method is part of parking, which reads the same whatever a thread waits for.
fn is_parking(method: &Method) -> bool {
    let class: &str = &method.class;
    matches!(
        class,
        "java.lang.VirtualThread"
            | "java.lang.Access"
            | "jdk.internal.misc.Unsafe"
            | "jdk.internal.misc.VirtualThreads"
            | "java.util.concurrent.locks.LockSupport"
    ) || class == "java.util.concurrent.ForkJoinPool" && method.name.ends_with("Block")
        || class.starts_with("java.util.concurrent.locks.AbstractQueued")
        || class.starts_with("java.lang.System$")
}

/// The innermost frame of the application's own code or, if there is none, the innermost that says what a library or
/// the JDK does.
pub fn top_of_application(stacks: &Stacks, stack: StackId) -> Option<FrameId> {
    let first_outside = |dull: fn(&Method) -> bool| {
        shown(stacks, stack, false).find(|&frame| !dull(&stacks.method_of(frame)))
    };
    first_outside(|method| is_library(&method.class))
        .or_else(|| first_outside(|method| is_jdk(&method.class)))
        .or_else(|| first_outside(is_parking))
        .or_else(|| shown(stacks, stack, false).next())
}

/// A frame's class and method: `java.lang.Thread.sleep`. Untrusted text.
pub fn method_name(stacks: &Stacks, frame: FrameId) -> String {
    let frame = stacks.frame(frame);
    let method = stacks.method(frame.method);
    match frame.kind {
        FrameKind::Stub => format!("<{}>", method.name),
        _ => format!("{}.{}", method.class, method.name),
    }
}

/// A frame as Java prints it: `java.lang.Thread.sleep(Thread.java:509)`. Untrusted text.
pub struct Element<'a>(pub &'a Stacks, pub FrameId);

impl Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frame = self.0.frame(self.1);
        f.write_str(&method_name(self.0, self.1))?;
        match (frame.line, &self.0.method(frame.method).file) {
            _ if frame.kind == FrameKind::Stub => Ok(()),
            (Frame::NATIVE_LINE, _) => f.write_str("(Native Method)"),
            (_, None) => f.write_str("(Unknown Source)"),
            (..0, Some(file)) => write!(f, "({file})"),
            (line, Some(file)) => write!(f, "({file}:{line})"),
        }
    }
}

/// An [`Element`] that is safe for a terminal, with the true place of a line that was inlined.
pub struct Text<'a>(pub &'a Stacks, pub FrameId);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(stacks, frame) = *self;
        let Some(inlined) = stacks.inlined(frame) else {
            return Safe(&Element(stacks, frame).to_string()).fmt(f);
        };
        let name = method_name(stacks, frame);
        let has_no_line = !inlined.has_origin();
        let Inlined {
            call_line,
            file,
            line,
            ..
        } = inlined;
        Safe(&match (call_line, stacks.method_of(frame).file.clone()) {
            (Some(call), Some(own)) if has_no_line => format!("{name}({own}:{call})"),
            (None, Some(own)) if has_no_line => format!("{name}({own})"),
            (Some(call), Some(own)) => format!("{name}({own}:{call}) [inline {file}:{line}]"),
            _ => format!("{name}({file}:{line})"),
        })
        .fmt(f)
    }
}

/// What follows a frame whose line or inlining may be a little off.
pub const APPROXIMATE: &str = " [approximate]";

/// A frame's [`Text`], marked if it may be a little off.
pub fn marked_text(stacks: &Stacks, frame: FrameId) -> String {
    let mark = stacks.frame(frame).approximate.then_some(APPROXIMATE);
    format!("{}{}", Text(stacks, frame), mark.unwrap_or_default())
}

/// The frame that pins a thread, and its place among those shown. The caller of a hidden frame stands for it.
pub fn pinning_frame(thread: &Thread, stacks: &Stacks, hidden: bool) -> Option<(usize, FrameId)> {
    let (blamed, stack) = (thread.pin()?.frame?, thread.stack?);
    let shown = stacks
        .frames(stack)
        .enumerate()
        .filter(|&(_, frame)| hidden || !stacks.frame(frame).hidden);
    shown
        .enumerate()
        .find_map(|(place, (index, frame))| (index >= blamed).then_some((place, frame)))
}
