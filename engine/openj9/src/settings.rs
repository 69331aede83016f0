//! How the VM was started, and what its collectors have done.

use std::time::{Duration, UNIX_EPOCH};

use jweft_model::{Collections, Context, Result, Settings, Use, limits};
use jweft_target::Address;

use crate::image::Image;

/// The launcher passes the main class and its arguments as this option.
const COMMAND: &str = "-Dsun.java.command=";
/// JNI's `JavaVMInitArgs`: its count of options, and its array of them.
const INIT_ARGS: (u64, u64) = (4, 8);
/// JNI's `JavaVMOption`, whose text comes first.
const OPTION_SIZE: u64 = 16;
/// No policy has more than two.
const MOST_COLLECTORS: u64 = 8;
const LONGEST_NAME: usize = 32;

impl Image {
    /// See [`Vm::settings`](jweft_model::Vm::settings). OpenJ9 has no table of flags, only its options.
    pub fn settings(&self) -> Result<Settings> {
        let layout = self.layout.settings.get()?;
        let management = self.pointer(self.vm + layout.vm.management)?;
        let (mut options, collections) = (self.options()?, self.collections(management)?);
        let command =
            (options.iter().rev()).find_map(|it| Some(it.strip_prefix(COMMAND)?.to_owned()));
        options.retain(|it| !it.starts_with(COMMAND));
        let (heap_used, heap_limit) = self.heap_use()?;
        let started = Duration::from_millis(self.word(management + layout.management.started)?);
        Ok(Settings {
            started: UNIX_EPOCH.checked_add(started),
            options,
            command,
            flags: Vec::new(),
            heap_used: (collections.iter().any(|it| it.count > 0))
                .then_some(Use::Collected(heap_used)),
            heap_limit: Some(heap_limit),
            metaspace_used: Some(Use::Now(self.class_bytes()?)),
            collections,
        })
    }

    /// The bytes that the last collection left in use, and the most that the heap may grow to.
    pub fn heap_use(&self) -> Result<(u64, u64)> {
        let layout = self.layout.settings.get()?;
        let management = self.pointer(self.vm + layout.vm.management)?;
        let gc = self.pointer(self.vm + self.layout.vm.gc)?;
        Ok((
            self.word(management + layout.management.heap_used)?,
            self.word(gc + layout.gc.limit)?,
        ))
    }

    /// Those of the command line, the environment and options files, with those that the launcher adds.
    fn options(&self) -> Result<Vec<String>> {
        let layout = self.layout.settings.get()?;
        let all =
            self.pointer(self.pointer(self.vm + layout.vm.arguments)? + layout.arguments.jni)?;
        let (count, first) = (
            self.count("the options", all + INIT_ARGS.0)?,
            self.pointer(all + INIT_ARGS.1)?,
        );
        let mut options = Vec::new();
        for index in 0..count {
            self.memory().check_cancelled()?;
            let text = self.pointer(first + index * OPTION_SIZE)?;
            options.push(
                (self.memory().c_text(text, limits::STRING_LENGTH)).reading("the option", text)?,
            );
        }
        // The others name the launcher's callbacks.
        options.retain(|it| it.starts_with('-'));
        Ok(options)
    }

    fn collections(&self, management: Address) -> Result<Vec<Collections>> {
        let layout = self.layout.settings.get()?;
        let (first, members) = (
            self.pointer(management + layout.management.collectors)?,
            &layout.collector,
        );
        let count = self.u32(management + layout.management.collector_count)?;
        let read = |index| {
            let at = first + index * members.size;
            Ok(Collections {
                name: self.memory().c_text(at + members.name, LONGEST_NAME)?,
                count: self.word(at + members.last + layout.collection.number)?,
                time: Some(Duration::from_millis(self.word(at + members.time)?)),
            })
        };
        (0..count.min(MOST_COLLECTORS)).map(read).collect()
    }

    /// What is in use of the segments that hold classes.
    fn class_bytes(&self) -> Result<u64> {
        let (layout, own) = (&self.layout, self.layout.settings.get()?);
        let list = self.pointer(self.vm + layout.vm.class_segments)?;
        let first = self.pointer(list + layout.segments.first)?;
        let mut bytes = 0u64;
        for segment in self.list("the class segments", first, layout.segment.next)? {
            let base = self.pointer(segment + layout.segment.base)?;
            bytes = bytes.saturating_add(self.pointer(segment + own.segment.top)? - base);
        }
        Ok(bytes)
    }
}
