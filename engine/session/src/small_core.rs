//! Asks a JVM all that a small core of it must answer, while its reads are recorded.

use std::time::SystemTime;

use jweft_analysis::Filter;
use jweft_model::{Error, Object, Result, STACK_CHUNK};
use jweft_snapshot::Columns;
use jweft_target::Recording;
use rustc_hash::FxHashMap;

use crate::tasks::TaskReader;
use crate::{FullStack, Layouts, Request, Session, StackOptions, StacksWanted};

/// Of the unmounted threads with one stack, so many are walked as `cstack` would. The others run the same code.
const WALKED_ALIKE: usize = 256;
/// A size beyond this is damage.
const LARGEST_OBJECT: u64 = 1 << 20;

impl Session {
    /// Records what the thread commands read, and what `also` does. Returns how many threads there are too.
    pub fn record_threads(
        &self,
        filter: &Filter,
        also: &dyn Fn(&Session),
    ) -> Result<(Recording<'_>, usize)> {
        let recording = Recording::start(self.process());
        let open = || Session::open(self.process().clone(), &Layouts::default());
        // A search is not recorded, and fills its session's caches. So one session searches, and the next reads.
        let searcher = open()?;
        (searcher.warnings()).survive("", searcher.vm().find_virtual_threads(filter.reach()))?;
        searcher.search_for_tasks(filter)?;
        also(&searcher);
        let reader = open()?;
        let threads = reader.ask_everything(filter, self)?;
        also(&reader);
        reader.keep_whole_objects(&recording)?;
        self.warnings().absorb(&reader.warnings().take());
        Ok((recording, threads))
    }

    /// Makes the searches of the heap that a verdict would.
    fn search_for_tasks(&self, filter: &Filter) -> Result<()> {
        let reader = TaskReader::new(self, Default::default())?;
        if reader.has_coroutines || reader.has_futures || filter.lists_tasks() {
            let request = Request {
                filter,
                stacks: StacksWanted::All,
                columns: Columns {
                    waits: true,
                    tasks: true,
                    ..Columns::default()
                },
            };
            self.snapshot(&request, SystemTime::now())?;
        }
        Ok(())
    }

    fn ask_everything(&self, filter: &Filter, told: &Session) -> Result<usize> {
        let for_lists = Columns {
            awaited: true,
            containers: true,
            locks: true,
            details: true,
            tasks: true,
            crash: true,
            stack_memory: true,
            ..Columns::default()
        };
        let for_waits = |sampled| Columns {
            waits: true,
            values: true,
            tasks: true,
            sampled,
            ..Columns::default()
        };
        for columns in [for_lists, for_waits(true), for_waits(false)] {
            let request = Request {
                filter,
                stacks: StacksWanted::All,
                columns,
            };
            told.warnings()
                .absorb(&self.snapshot(&request, SystemTime::now())?.warnings);
        }
        let options = StackOptions {
            native: true,
            hidden: true,
            slots: false,
        };
        // What a walk misses, `cstack` will report when it is asked for that thread.
        let (threads, _) = self.warnings().capture(|| {
            let (threads, mut walked) = (
                self.threads(filter.reach(), &|_| true)?,
                FxHashMap::default(),
            );
            for thread in threads.iter() {
                let alike: &mut usize = walked.entry(thread.stack).or_default();
                *alike += 1;
                if thread.on_os.is_some() || *alike <= WALKED_ALIKE {
                    let again = thread
                        .address()
                        .map_or(Ok(thread.clone()), |it| self.vm().thread_at(it));
                    (self.warnings())
                        .survive("", again.and_then(|it| FullStack::read(self, it, options)))?;
                }
            }
            self.warnings()
                .survive("", self.os_threads(None, options))?;
            Ok::<_, Error>(threads)
        });
        Ok(threads?.len())
    }

    /// Of an array or a stack chunk only what was read is kept, since the rest may be anybody's data.
    fn keep_whole_objects(&self, recording: &Recording) -> Result<()> {
        let heap = self.vm().heap();
        let mut objects = Vec::from_iter(recording.take_objects());
        objects.sort_unstable();
        for object in objects.into_iter().filter_map(Object::at) {
            let class = self.objects().at(object).class_name();
            if class.is_ok_and(|it| !it.starts_with('[') && &*it != STACK_CHUNK)
                && let Ok(size @ ..LARGEST_OBJECT) = heap.size_of(object)
            {
                heap.memory()
                    .keep(object.address()..object.address() + size);
            }
        }
        Ok(heap.memory().check_cancelled()?)
    }
}
