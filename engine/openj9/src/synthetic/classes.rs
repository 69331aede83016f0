//! Synthetic classes, methods and compiled bodies.

use jweft_target::Address;

use super::image::Builder;
use crate::fields::NO_LOCK_WORD;
use crate::linkage::{BUCKET_BYTES, CLASS_EYECATCHER, SLOT};

/// Bytes in every method.
const BYTECODES: u64 = 16;
/// Slots in every compiled frame, its return address aside.
pub const COMPILED_SLOTS: u64 = 3;

/// A method whose bytecode at index `n` is on line `first_line + n`.
#[derive(Clone, Copy)]
pub struct Method {
    pub address: Address,
    pub bytecodes: Address,
}

impl Builder {
    /// Defines a class of `size` bytes. `statics` are `int`s.
    pub fn class(
        &mut self,
        name: &str,
        parent: Option<Address>,
        size: u64,
        fields: &[(&str, &str)],
        statics: &[(&str, u64)],
    ) -> Address {
        let layout = self.layout.clone();
        let (rom, class) = (self.allocate(512), self.allocate(1024));
        self.put(rom + layout.rom_class.size, 0x7fff_ffff);
        self.text(rom + layout.rom_class.name, name);
        let source = self.allocate(4);
        self.text(source, "Synthetic.java");
        self.put(
            rom + layout.rom_class.optional_flags,
            layout.code.source_file,
        );
        self.relate(rom + layout.rom_class.optional, source);

        let count = (fields.len() + statics.len()) as u64;
        let shapes = self.allocate(count * layout.rom_field.size);
        self.relate(rom + layout.rom_class.fields, shapes);
        self.put(rom + layout.rom_class.field_count, count);
        let instance = fields.iter().map(|&(name, kind)| (name, kind, 0));
        let shared = statics
            .iter()
            .map(|&(name, _)| (name, "I", layout.methods.is_static));
        for (index, (name, descriptor, modifiers)) in (0..).zip(instance.chain(shared)) {
            let shape = shapes + index * layout.rom_field.size;
            self.text(shape + layout.names.name, name);
            self.text(shape + layout.names.signature, descriptor);
            self.put(shape + layout.rom_field.modifiers, modifiers);
        }
        let values: Vec<_> = statics.iter().map(|&(_, value)| value).collect();
        let values = self.table(&values);

        let mut ancestors = parent.map_or(Vec::new(), |parent| self.ancestors[&parent].clone());
        ancestors.extend(parent.map(|parent| parent.0));
        let (members, table) = (&layout.class, self.table(&ancestors));
        self.fill(
            class,
            &[
                (members.eyecatcher, CLASS_EYECATCHER),
                (members.rom, rom.0),
                (members.superclasses, table.0),
                (members.depth, ancestors.len() as u64),
                (members.statics, values.0),
                (members.instance_size, size - 4),
                (members.hole, size),
                (members.lock, NO_LOCK_WORD),
                (members.next, self.get(self.newest_class)),
            ],
        );
        self.put(self.newest_class, class.0);
        self.ancestors.insert(class, ancestors);
        class
    }

    /// Defines `byte[]`.
    pub fn byte_array_class(&mut self, object: Address) -> Address {
        let layout = self.layout.clone();
        let mut class = |name, parent, modifier| {
            let class = self.class(name, parent, 8, &[], &[]);
            let rom = Address(self.get(class + layout.class.rom));
            self.put(rom + layout.rom_class.modifiers, modifier);
            class
        };
        let byte = class("byte", None, layout.classes.primitive);
        let array = class("[B", Some(object), layout.classes.array);
        let members = &layout.array_class;
        self.fill(array, &[(members.leaf, byte.0), (members.arity, 1)]);
        array
    }

    /// Defines a static method of the application's class, with a slot of arguments for each letter in `parameters`.
    /// Its bytecodes do nothing, and then load the first argument, which is an object.
    pub fn method(&mut self, name: &str, parameters: &str, first_line: u16) -> Method {
        let (layout, flags) = (self.layout.clone(), &self.layout.methods);
        let modifiers = flags.is_static | flags.debug_info;
        let header = self.allocate(512);
        self.text(header + layout.names.name, name);
        let descriptor = parameters.replace('L', "Ljava/lang/Object;");
        self.text(header + layout.names.signature, &format!("({descriptor})V"));
        let members = &layout.rom_method;
        self.fill(
            header,
            &[
                (members.modifiers, modifiers),
                (members.size_low, BYTECODES),
                (members.arguments, parameters.len() as u64),
            ],
        );
        let bytecodes = header + members.size;
        let (aload_0, athrow) = (42, 191);
        self.memory
            .write(bytecodes + BYTECODES - 2, &[aload_0, athrow]);

        // The first line in the longest form, and then one bytecode and one line at a time in the shortest.
        let mut lines = vec![0xe0, 0, 0, first_line as u8, (first_line >> 8) as u8];
        lines.extend([1 << 2 | 1; BYTECODES as usize - 1]);
        let info = bytecodes + BYTECODES;
        self.put(info, 1);
        self.put(
            info + layout.debug_info.lines,
            (lines.len() as u64) << 16 | BYTECODES << 1,
        );
        self.memory.write(info + layout.debug_info.size, &lines);

        let pool = self.structure(&[(layout.pool.class, self.classes.application.0)]);
        let members = &layout.method;
        let address = self.structure(&[(members.bytecodes, bytecodes.0), (members.pool, pool.0)]);
        Method { address, bytecodes }
    }

    /// Compiles `outer` with `inner` inlined, each at a bytecode, and returns the address after the body's one call.
    /// There its lowest slot holds an object.
    pub fn compile(&mut self, outer: (Method, u64), inner: (Method, u64)) -> Address {
        let layout = self.layout.clone();
        let position = |bci: u64, call_site: i64| bci << 15 | (call_site as u64 & 0x1fff) << 2;
        let members = &layout.call_site;
        let call_sites = self.structure(&[
            (members.method, inner.0.address.0),
            (members.position, position(outer.1, -1)),
        ]);
        let members = &layout.atlas;
        let atlas = self.structure(&[
            (members.maps, 1),
            (members.map_bytes, 1),
            (
                layout.slots.get().unwrap().atlas.local_base,
                (COMPILED_SLOTS * SLOT).wrapping_neg(),
            ),
        ]);
        let mut map = vec![0, 0];
        map.extend((position(inner.1, 0) as u32).to_le_bytes());
        map.extend([0, 0, 0, 0, 0, 0, 0, 0, 1]);
        self.memory.write(atlas + members.size + 1, &map);

        let (start, members) = (self.allocate(BUCKET_BYTES), &layout.body);
        let end = start + BUCKET_BYTES;
        let body = self.structure(&[
            (members.method, outer.0.address.0),
            (members.start, start.0),
            (members.warm_end, end.0),
            (members.end, end.0),
            (members.frame_size, COMPILED_SLOTS),
            (members.atlas, atlas.0),
            (members.call_sites, call_sites.0),
        ]);
        let (buckets, members) = (self.table(&[body.0 | 1]), &layout.code_cache);
        let cache = self.structure(&[
            (members.buckets, buckets.0),
            (members.start, start.0),
            (members.end, end.0),
        ]);
        let tree = self.structure(&[(layout.tree.root, cache.0)]);
        let (returns, members) = (self.table(&[Self::TO_INTERPRETER]), &layout.jit);
        let config = self.structure(&[
            (members.code_caches, tree.0),
            (members.i2j_returns, returns.0),
        ]);
        self.put(self.vm + layout.vm.jit_config, config.0);
        start + 40
    }
}
