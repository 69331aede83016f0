//! Whether addresses that were read from a running JVM still hold.
//!
//! Code needs no count of its own. A compiled method that is on some stack is freed only after a marking that begins
//! later, and so is its class.

use std::hash::BuildHasher;

use jweft_model::{Error, Heap, Result, Value};
use rustc_hash::FxBuildHasher;

use super::collector::Collector;
use super::{JavaHeap, Motion};

impl JavaHeap {
    /// See [`Vm::heap_epoch`](jweft_model::Vm::heap_epoch).
    pub fn epoch(&self) -> Result<Option<u64>> {
        let first = self.read_epoch()?;
        // Its parts are read one after another, and a collection may begin between two.
        let is_steady = !self.memory().is_running() || self.read_epoch()? == first;
        self.memory().refresh();
        Ok(first.filter(|_| is_steady))
    }

    fn read_epoch(&self) -> Result<Option<u64>> {
        let memory = self.memory();
        memory.refresh();
        let count = self.collection_count()?;
        let rest = match (&self.motion, self.find_motion()?) {
            (Motion::Still, Motion::Still) if self.collector == Collector::Shenandoah => {
                vec![self.last_marking()?]
            }
            (Motion::Still, Motion::Still) => Vec::new(),
            (Motion::Coloured(opened), Motion::Coloured(now))
                if opened.good_colour() == now.good_colour() =>
            {
                let Some(mut all) = now.finished_forwardings(&self.process)? else {
                    return Ok(None);
                };
                all.push(now.good_colour());
                all
            }
            (_, Motion::Lost(why)) if self.collector == Collector::Z => return Err(why),
            _ => return Ok(None),
        };
        Ok(Some(FxBuildHasher.hash_one((count, rest))))
    }

    /// Shenandoah doesn't count its cycles in every release, but each sets the clock of the soft references before it
    /// moves anything.
    fn last_marking(&self) -> Result<u64> {
        let unknown = || Error::unsupported("jweft can't tell when this Shenandoah moves objects");
        let class = self.boot_class("java.lang.ref.SoftReference")?;
        let class = class.ok_or_else(unknown)?;
        let info = self.class(class)?;
        let clock = info.fields.iter().find(|it| &*it.name == "clock");
        match self.static_value(class, clock.ok_or_else(unknown)?)? {
            Value::Long(time) => Ok(time as u64),
            _ => Err(unknown()),
        }
    }
}
