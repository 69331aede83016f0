//! The pipeline of Reactor or RxJava behind a thread that blocks on it. Each operator has an object for the
//! subscription, which refers to the next one downstream and, unless it passes requests straight on, to the one upstream.

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Method, Object, Result};
use jweft_snapshot::ResourceKind;

use crate::Suspension;

/// The operators of one pipeline.
const LONGEST: usize = 1000;
/// The fields that lead upstream. An inner subscription that is under way comes before the one that gave rise to it.
const UPSTREAM: [&str; 7] = [
    "second",
    "array",
    "subscribers",
    "s",
    "upstream",
    "subscription",
    "value",
];
const DOWNSTREAM: [&str; 4] = ["actual", "downstream", "observer", "t"];
/// The fields in which operators keep the application's functions.
const FUNCTIONS: [&str; 5] = ["mapper", "predicate", "filter", "zipper", "handler"];

/// What stands between a source and a thread that blocks.
pub struct Pipeline {
    /// What its source waits for.
    pub wait: Suspension,
    /// The functions that the next element will pass through, in that order.
    pub functions: Vec<Object>,
    /// Whether it has a `timeout`.
    pub is_timed: bool,
}

fn is_reactive(class: &str) -> bool {
    class.starts_with("reactor.") || class.starts_with("io.reactivex.")
}

/// The next subscription upstream. Of several, it is the first that has yet to give its value.
fn upstream(at: ObjectRef) -> Result<Option<ObjectRef>> {
    for field in UPSTREAM {
        let Some(next) = at.get(field)? else { continue };
        let several = next
            .elements()
            .into_iter()
            .flatten()
            .take(LONGEST)
            .filter_map(Result::transpose);
        for one in several.chain([Ok(next)]) {
            let one = one?;
            let has_value = field == "subscribers" && one.get("value")?.is_some();
            if is_reactive(&one.class_name()?) && !has_value {
                return Ok(Some(one));
            }
        }
    }
    Ok(None)
}

impl Pipeline {
    /// Whether this is the class of a subscriber that a thread blocks on.
    pub fn is_subscriber(class: &str) -> bool {
        is_reactive(class)
            && class
                .rsplit('.')
                .next()
                .is_some_and(|it| it.starts_with("Blocking"))
    }

    /// Whether a thread blocks on a subscriber in this method.
    pub fn blocks_in(method: &Method) -> bool {
        &*method.name == "blockingGet" && Self::is_subscriber(&method.class)
    }

    /// The pipeline from the furthest source whose elements are seen to reach `subscriber`.
    pub fn read(subscriber: ObjectRef) -> Result<Self> {
        let mut path = vec![subscriber];
        while let Some(next) =
            upstream(path[path.len() - 1])?.filter(|it| path.len() < LONGEST && !path.contains(it))
        {
            path.push(next);
        }
        let mut pipelines = path
            .iter()
            .rev()
            .filter_map(|&source| Self::from(source, subscriber).transpose());
        pipelines.next().expect("the subscriber reaches itself")
    }

    fn from(source: ObjectRef, subscriber: ObjectRef) -> Result<Option<Self>> {
        let future = source
            .get("future")?
            .map(CompletableFuture::of)
            .transpose()?
            .flatten();
        let class = source.class_name()?;
        let wait = match future {
            Some(future) => Suspension::on(ResourceKind::Future, Some(future.0.object())),
            None if class.contains("MonoDelay$") || class.contains("Timer$") => {
                Suspension::on(ResourceKind::Delay, None)
            }
            None => Suspension::on(ResourceKind::Park, Some(source.object())),
        };
        let (mut pipeline, mut at, mut has_run) = (
            Self {
                wait,
                functions: Vec::new(),
                is_timed: false,
            },
            source,
            false,
        );
        for _ in 0..LONGEST {
            if at == subscriber {
                return Ok(Some(pipeline));
            }
            pipeline.is_timed |= at.class_name()?.contains("Timeout");
            // The function of a `flatMap` has run for the element that its inner subscription is about.
            for field in FUNCTIONS
                .into_iter()
                .filter(|&it| !has_run || it == "zipper")
            {
                pipeline
                    .functions
                    .extend(at.get(field)?.map(ObjectRef::object));
            }
            let next = DOWNSTREAM
                .into_iter()
                .find_map(|it| at.get(it).transpose())
                .transpose()?;
            has_run = next.is_none();
            match next.or(at.get("parent")?) {
                Some(next) => at = next,
                None => break,
            }
        }
        Ok(None)
    }
}
