//! Compiled code: from a pc to its method body, its inlined methods and its stack map.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Context, Error, FrameId, FrameKind, Result, limits};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::image::Image;
use crate::linkage::{BUCKET_BYTES, Position, SLOT};
use crate::methods::{J9Method, Methods};

/// What the JIT recorded about one return address.
pub struct Site {
    /// The `J9JITExceptionTable` of the compiled body.
    pub body: Address,
    /// Bytes from the frame's stack pointer to its return address.
    pub frame_size: u64,
    /// Slots that its arguments take, above the return address.
    pub arguments: u64,
    /// Innermost first. The last is the compiled method itself.
    pub frames: Vec<FrameId>,
    /// One for each of `frames`.
    pub scopes: Vec<Scope>,
    pub map: Option<StackMap>,
}

/// One method at a site.
pub struct Scope {
    pub method: Rc<J9Method>,
    pub bci: Option<u32>,
    /// The bits of the slots that may hold this method's monitors.
    pub monitors: Option<Address>,
}

/// Which slots and registers hold references.
#[derive(Clone, Copy)]
pub struct StackMap {
    pub address: Address,
    /// One bit for each register, by the JIT's numbers.
    pub registers: u64,
    /// One bit for each slot: the parameters, then the temporaries.
    pub references: Address,
    /// Likewise, for the slots whose objects are locked.
    pub monitors: Option<Address>,
}

/// The compiled code of one VM.
pub struct Jit {
    image: Rc<Image>,
    /// Each code cache, with its buckets.
    caches: Vec<(Range<Address>, Address)>,
    /// Where compiled code returns to when the interpreter called it.
    returns: Vec<Address>,
    sites: RefCell<FxHashMap<Address, Rc<Site>>>,
}

impl Jit {
    pub fn new(image: Rc<Image>) -> Result<Self> {
        let mut jit = Self {
            image,
            caches: Vec::new(),
            returns: Vec::new(),
            sites: RefCell::default(),
        };
        let index = jit.index();
        jit.image.warnings.survive("compiled frames", index)?;
        Ok(jit)
    }

    fn index(&mut self) -> Result<()> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let Some(config) = image.pointer(image.vm + layout.vm.jit_config)?.non_null() else {
            return Ok(());
        };
        if let Some(table) = image.pointer(config + layout.jit.i2j_returns)?.non_null() {
            let entries = (0..layout.code.i2j_returns.min(64))
                .map(|index| image.pointer(table + index * SLOT));
            self.returns = entries.collect::<Result<_>>()?;
        }
        let tree = image.pointer(config + layout.jit.code_caches)?;
        let mut pending = vec![image.optional(tree, tree.non_null().map(|_| layout.tree.root))?];
        while let Some(node) = pending.pop() {
            let Some(node) = Address(node.0 & !3).non_null() else {
                continue;
            };
            if self.caches.len() == 1 << 16 {
                return Err(Error::corrupt(
                    "the tree of code caches",
                    tree,
                    "it runs in a loop",
                ));
            }
            let range = image.pointer(node + layout.code_cache.start)?
                ..image.pointer(node + layout.code_cache.end)?;
            self.caches
                .push((range, image.pointer(node + layout.code_cache.buckets)?));
            pending.push(image.wide_relative(node + layout.tree_node.left)?);
            pending.push(image.wide_relative(node + layout.tree_node.right)?);
        }
        Ok(())
    }

    /// How many sites have been decoded.
    pub fn count(&self) -> u64 {
        self.sites.borrow().len() as u64
    }

    /// Whether `pc` is in a code cache: in a method, or in the JIT's thunks and trampolines.
    pub fn contains(&self, pc: Address) -> bool {
        self.caches.iter().any(|(range, _)| range.contains(&pc))
    }

    pub fn returns_to_interpreter(&self, pc: Address) -> bool {
        self.returns.contains(&pc)
    }

    /// The body around `pc`. A bucket is one tagged body, or points to a run of them whose last is tagged.
    pub fn body_at(&self, pc: Address) -> Result<Option<Address>> {
        let (image, fields) = (&*self.image, &self.image.layout.body);
        let Some((range, buckets)) = self.caches.iter().find(|(range, _)| range.contains(&pc))
        else {
            return Ok(None);
        };
        let bucket = *buckets + (pc - range.start) / BUCKET_BYTES * SLOT;
        let run = match image.word(bucket)? {
            0 => return Ok(None),
            single if single & 1 != 0 => bucket,
            several => Address(several),
        };
        for index in 0..BUCKET_BYTES {
            let entry = image.word(run + index * SLOT)?;
            let body = Address(entry & !1);
            for (start, end) in [
                (fields.start, fields.warm_end),
                (fields.cold_start, fields.end),
            ] {
                let part = image.pointer(body + start)?..image.pointer(body + end)?;
                if !part.start.is_null() && part.contains(&pc) {
                    return Ok(Some(body));
                }
            }
            if entry & 1 != 0 {
                break;
            }
        }
        Ok(None)
    }

    /// The site of the return address `pc`, if that is in a compiled method.
    #[inline]
    pub fn site(&self, methods: &Methods, pc: Address) -> Result<Option<Rc<Site>>> {
        if let Some(site) = self.sites.borrow().get(&pc) {
            return Ok(Some(site.clone()));
        }
        let Some(body) = self.body_at(pc).reading("the compiled code", pc)? else {
            return Ok(None);
        };
        let site = Rc::new(
            self.decode(methods, body, pc)
                .reading("the compiled code", pc)?,
        );
        self.sites.borrow_mut().insert(pc, site.clone());
        Ok(Some(site))
    }

    /// Decodes the site after the instruction that ends at `pc`.
    pub fn decode(&self, methods: &Methods, body: Address, pc: Address) -> Result<Site> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let atlas = image.pointer(body + layout.body.atlas)?.non_null();
        let offset = pc - image.pointer(body + layout.body.start)?;
        let (mut position, map) = match atlas {
            None => (None, None),
            Some(atlas) => match self.maps_at(body, atlas, offset.wrapping_sub(1))? {
                (_, None) => self.maps_at(body, atlas, offset)?,
                found => found,
            },
        };

        let mut scopes = Vec::new();
        let mut depth = 0..limits::NESTING;
        while let Some((inner, index)) = position.and_then(|at| Some((at, at.call_site()?))) {
            depth.next().ok_or_else(|| {
                Error::corrupt("the compiled code", pc, "its inlined methods form a cycle")
            })?;
            let stride = layout.call_site.size
                + image.u16(atlas.unwrap_or_default() + layout.atlas.map_bytes)?;
            let call_site = image.pointer(body + layout.body.call_sites)? + index * stride;
            let outer = Position(image.u32(call_site + layout.call_site.position)? as u32);
            let method = image.pointer(call_site + layout.call_site.method)?;
            // All ones stand for a method whose class has been unloaded.
            if method.0 != u64::MAX {
                let monitors = outer
                    .has_monitors()
                    .then_some(call_site + layout.call_site.size);
                scopes.push(Scope {
                    method: methods.get(method)?,
                    bci: inner.bci(),
                    monitors,
                });
            }
            position = Some(outer);
        }
        scopes.push(Scope {
            method: methods.get(image.pointer(body + layout.body.method)?)?,
            bci: position.and_then(Position::bci),
            monitors: atlas.map(|atlas| atlas + layout.atlas.size),
        });

        let kinds =
            std::iter::repeat_n(FrameKind::Inlined, scopes.len() - 1).chain([FrameKind::Compiled]);
        let frames = scopes
            .iter()
            .zip(kinds)
            .map(|(scope, kind)| methods.frame(&scope.method, scope.bci, kind));
        let frame_size = image.u32(body + layout.body.frame_size)? * SLOT;
        let arguments = image.u16(body + layout.body.arguments)?;
        Ok(Site {
            body,
            frame_size,
            arguments,
            frames: frames.collect::<Result<_>>()?,
            scopes,
            map,
        })
    }

    /// The last position and the last stack map that begin at or before `offset` in the code.
    ///
    /// An entry is an offset and a position. Unless that is bare there follow a word that isn't needed here, the
    /// registers' bits, a table of derived pointers if one of those says so, the slots' bits, and the monitors' bits
    /// if the very last of those says so.
    fn maps_at(
        &self,
        body: Address,
        atlas: Address,
        offset: u64,
    ) -> Result<(Option<Position>, Option<StackMap>)> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let wide = image.word(body + layout.body.flags)? & layout.code.wide_offsets != 0;
        let bytes = image.u16(atlas + layout.atlas.map_bytes)?;
        let has_derived = !image
            .pointer(atlas + layout.atlas.internal_pointers)?
            .is_null();
        let (mut at, mut found) = (atlas + layout.atlas.size + bytes, (None, None));
        for _ in 0..image.u16(atlas + layout.atlas.maps)? {
            let (start, after) = if wide {
                (image.u32(at)?, at + 4)
            } else {
                (image.u16(at)?, at + 2)
            };
            if start > offset {
                break;
            }
            let position = Position(image.u32(after)? as u32);
            found.0 = Some(position);
            if position.is_bare() {
                at = after + 4;
                continue;
            }
            let registers = image.u32(after + 8)?;
            let mut references = after + 12;
            if has_derived && registers & layout.code.internal_pointers != 0 {
                references = references + 1 + image.u8(references)?;
            }
            let monitors =
                (image.u8(references + bytes - 1)? & 0x80 != 0).then_some(references + bytes);
            found.1 = Some(StackMap {
                address: at,
                registers,
                references,
                monitors,
            });
            at = monitors.unwrap_or(references) + bytes;
        }
        Ok(found)
    }
}
