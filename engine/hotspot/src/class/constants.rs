//! Facts about classes and their fields that no table gives. Each says how it is checked.

/// The class file format's flag.
pub const ACC_STATIC: u32 = 0x8;
/// Up to JDK 20, a field that the VM adds. A wrong flag yields a descriptor that is none, which is an error.
pub const ACC_FIELD_INTERNAL: u32 = 0x400;
/// Up to JDK 20, a field with one more short at the end of the list. Checked likewise.
pub const ACC_FIELD_HAS_GENERIC_SIGNATURE: u32 = 0x800;
/// In JDK 8's `InstanceKlass::_misc_flags`, the short before its minor version. It only adds to a class's name.
pub const MISC_IS_ANONYMOUS: u64 = 1 << 3;
/// Where the elements of an `Array<u1>` or `Array<u2>` start, after its length. Checked likewise.
pub const ARRAY_DATA: u64 = 4;

/// `Klass::_layout_helper` of an array class: a byte each for the base-2 logarithm of an element's size, the
/// elements' type and the header's size. [`layout_helper::LISTED`] checks them.
pub mod layout_helper {
    pub const TYPE_SHIFT: u32 = 8;
    pub const HEADER_SHIFT: u32 = 16;
    /// The first of the nine types that an array can have.
    pub const T_BOOLEAN: u8 = 4;
    /// The type of flat values. No table lists it; a class of an unknown type is refused.
    pub const T_FLAT_ELEMENT: u8 = 15;
    /// The tables' names for the constants above.
    pub const LISTED: [(&str, i64); 5] = [
        ("Klass::_lh_log2_element_size_shift", 0),
        ("Klass::_lh_element_type_shift", TYPE_SHIFT as i64),
        ("Klass::_lh_header_size_shift", HEADER_SHIFT as i64),
        ("T_BOOLEAN", T_BOOLEAN as i64),
        ("T_OBJECT", T_BOOLEAN as i64 + 8),
    ];
}
