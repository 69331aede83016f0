//! One VM's memory and layouts, and the containers that its structures are made of.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Context, Error, Result, Warnings, limits, modified_utf8};
use jweft_target::{Address, Memory, Process};

use crate::layout::Layout;
use crate::layout::parts::pools;

/// What every part of the back end reads through.
pub struct Image {
    pub process: Rc<Process>,
    pub layout: Rc<Layout>,
    /// The `J9RAS`.
    pub ras: Address,
    /// The `J9JavaVM`.
    pub vm: Address,
    /// Where the VM's library is loaded.
    pub library: Range<Address>,
    pub options: Options,
    pub warnings: Warnings,
}

/// The choices of the VM's command line that change where things are.
#[derive(Clone, Copy)]
pub struct Options {
    /// `-XX:+YieldPinnedVirtualThreads`, the default from Java 24: monitors belong to a continuation, not its carrier.
    pub unmount_with_monitors: bool,
    /// `-XX:+GuardPageOnJavaStack`.
    pub guard_pages: bool,
}

impl Options {
    /// A release whose blob lacks an option's flag lacks the feature too.
    pub fn read(memory: &Memory, layout: &Layout, vm: Address) -> Result<Self> {
        let flags = layout
            .vm
            .runtime_flags3
            .map(|member| memory.u32(vm + member));
        let flags = flags
            .transpose()
            .reading("the VM", vm)?
            .map_or(0, u64::from);
        let is_set = |flag: Option<u64>| flag.is_some_and(|flag| flags & flag != 0);
        Ok(Self {
            unmount_with_monitors: is_set(layout.options.unmount_with_monitors),
            guard_pages: is_set(layout.options.guard_pages),
        })
    }
}

impl Image {
    #[inline]
    pub fn memory(&self) -> &Memory {
        self.process.memory()
    }

    #[inline]
    pub fn pointer(&self, address: Address) -> Result<Address> {
        Ok(self.memory().pointer(address)?)
    }

    #[inline]
    pub fn word(&self, address: Address) -> Result<u64> {
        Ok(self.memory().u64(address)?)
    }

    #[inline]
    pub fn u32(&self, address: Address) -> Result<u64> {
        Ok(self.memory().u32(address)?.into())
    }

    #[inline]
    pub fn u16(&self, address: Address) -> Result<u64> {
        Ok(self.memory().u16(address)?.into())
    }

    #[inline]
    pub fn u8(&self, address: Address) -> Result<u64> {
        Ok(self.memory().u8(address)?.into())
    }

    /// A pointer that only some releases have; null in the others.
    pub fn optional(&self, structure: Address, member: Option<u64>) -> Result<Address> {
        member.map_or(Ok(Address::NULL), |offset| self.pointer(structure + offset))
    }

    /// Follows a 32-bit self-relative pointer.
    pub fn relative(&self, address: Address) -> Result<Address> {
        let distance = self.memory().i32(address)?;
        Ok(if distance == 0 {
            Address::NULL
        } else {
            address.offset(distance.into())
        })
    }

    /// Follows a 64-bit self-relative pointer, whose low bits a tree uses for its balance.
    pub fn wide_relative(&self, address: Address) -> Result<Address> {
        let distance = self.memory().i64(address)? & !3;
        Ok(if distance == 0 {
            Address::NULL
        } else {
            address.offset(distance)
        })
    }

    /// A `J9UTF8`: a 16-bit length, then the text.
    pub fn text(&self, address: Address) -> Result<Rc<str>> {
        Ok(modified_utf8(
            &self
                .memory()
                .bytes(address + 2, self.u16(address)? as usize)?,
        ))
    }

    /// The `J9UTF8` behind a self-relative pointer.
    pub fn relative_text(&self, address: Address) -> Result<Rc<str>> {
        self.text(self.relative(address)?)
    }

    /// Visits the nodes of a list that ends in null or closes a ring at `first`. `step` returns a node's successor.
    pub fn follow(
        &self,
        what: &'static str,
        first: Address,
        mut step: impl FnMut(Address) -> Result<Address>,
    ) -> Result<()> {
        // A loop comes back to the node last noted, once the distance between notes exceeds its length.
        let (mut node, mut noted) = (first, Address::NULL);
        for count in 1..=limits::LIST_LENGTH {
            if node.is_null() || (node == first && count > 1) {
                return Ok(());
            }
            if node == noted {
                break;
            }
            if count.is_power_of_two() {
                noted = node;
            }
            if count % 4096 == 0 {
                self.memory().check_cancelled()?;
            }
            node = step(node).reading(what, node)?;
        }
        Err(Error::corrupt(what, first, "it runs in a loop"))
    }

    /// The nodes of a list that is linked through the pointer at `link` in each.
    pub fn list(&self, what: &'static str, first: Address, link: u64) -> Result<Vec<Address>> {
        let mut nodes = Vec::new();
        self.follow(what, first, |node| {
            nodes.push(node);
            self.pointer(node + link)
        })?;
        Ok(nodes)
    }

    /// The addresses of the elements in use in a `J9Pool`.
    pub fn pool(&self, pool: Address) -> Result<Vec<Address>> {
        let pools::Layout {
            pool: fields,
            puddles,
            puddle,
        } = self.layout.pools.get()?;
        let size = self.word(pool + fields.element_size)?;
        let capacity = self.count("the pool", pool + fields.capacity)?;
        let first =
            self.wide_relative(self.wide_relative(pool + fields.puddles)? + puddles.first)?;
        let mut used = Vec::new();
        self.follow("the pool", first, |node| {
            let elements = self.relative(node + puddle.elements)?;
            for index in 0..capacity {
                let free = self.u32(node + puddle.size + index / 32 * 4)?;
                if free & (1 << (31 - index % 32)) == 0 {
                    used.push(elements + index.wrapping_mul(size));
                }
            }
            self.wide_relative(node + puddle.next)
        })?;
        Ok(used)
    }

    /// The number of entries in a table, from the low half of the word at `address`.
    pub fn count(&self, what: &'static str, address: Address) -> Result<u64> {
        let count = self.u32(address)?;
        if count > limits::LIST_LENGTH as u64 {
            return Err(Error::corrupt(
                what,
                address,
                format!("it claims {count} entries"),
            ));
        }
        Ok(count)
    }

    /// The `J9VMThread`s. A break in their ring costs those beyond it.
    pub fn threads(&self) -> Result<Vec<Address>> {
        let first = self
            .pointer(self.vm + self.layout.vm.main_thread)
            .reading("the VM", self.vm)?;
        let (mut threads, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        let ring = self.follow("the list of threads", first, |thread| {
            let next = self.pointer(thread + self.layout.thread.next)?;
            threads.extend(seen.insert(thread).then_some(thread));
            Ok(next)
        });
        self.warnings.survive("some platform threads", ring)?;
        Ok(threads)
    }
}
