//! A `ForkJoinPool`, such as the scheduler of virtual threads.

use jweft_model::{Error, PoolCounts, Result};

use crate::ObjectRef;

/// A `ForkJoinPool`.
#[derive(Clone, Copy)]
pub struct ForkJoinPool<'a>(ObjectRef<'a>);

/// One of the four 16-bit parts of a control word.
fn part(word: i64, index: u32) -> usize {
    ((word >> (16 * index)) as i16).max(0) as usize
}

impl<'a> ForkJoinPool<'a> {
    /// `None` for an object of another class.
    pub fn of(object: ObjectRef<'a>) -> Result<Option<Self>> {
        Ok((object.is_a("java.util.concurrent.ForkJoinPool")?).then_some(Self(object)))
    }

    /// Its work queues. Each has its tasks in `array`, and a worker's has that thread as its `owner`.
    pub fn queues(self) -> Result<Vec<ObjectRef<'a>>> {
        let queues = self.0.get("queues")?.or(self.0.get("workQueues")?);
        let queues = queues
            .map(ObjectRef::elements)
            .transpose()?
            .into_iter()
            .flatten();
        queues.take(1 << 16).filter_map(Result::transpose).collect()
    }

    /// How many workers it wants to keep active.
    pub fn parallelism(self) -> Result<usize> {
        // Until JDK 19 it is the lowest part of a word of settings.
        let names = ["parallelism", "mode", "config"].map(|name| self.0.try_field(name));
        let field = names.into_iter().find_map(Result::transpose).transpose()?;
        Ok(field
            .map(|it| it.int())
            .transpose()?
            .map_or(0, |word| part(word, 0)))
    }

    /// Its figures.
    pub fn counts(self) -> Result<PoolCounts> {
        let control = self.0.field("ctl")?.int()?;
        let parallelism = self.0.field("parallelism")?.int()?.max(0) as usize;
        let spares = match self.0.try_field("bounds")? {
            Some(bounds) => part(bounds.int()?, 1),
            None => part(self.0.field("config")?.int()?, 2),
        };
        Ok(PoolCounts {
            parallelism,
            ceiling: parallelism + spares,
            workers: part(control, 2),
            active: part(control, 3),
            idle: self.idle_workers(control as u32)?,
        })
    }

    /// The length of the pool's stack of idle workers. One that has been woken is off it before it runs.
    fn idle_workers(self, mut top: u32) -> Result<usize> {
        let corrupt = || {
            let why = "its list of idle workers is broken";
            Error::corrupt("the scheduler", self.0.object().address(), why)
        };
        let queues = self.0.get("queues")?.ok_or_else(corrupt)?;
        let length = queues.length()?.min(1 << 16);
        for idle in 0..=length {
            let index = top & 0xffff;
            if top == 0 {
                return Ok(idle as usize);
            } else if index >= length {
                break;
            }
            let worker = queues.element(index)?.ok_or_else(corrupt)?;
            top = worker.field("stackPred")?.int()? as u32;
        }
        Err(corrupt())
    }
}
