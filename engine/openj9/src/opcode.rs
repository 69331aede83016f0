//! The opcodes that `bytecode` tells apart. Of a family that it treats alike, the first and the last are named.

// As in the Java Virtual Machine Specification.
pub const NOP: usize = 0;
pub const ACONST_NULL: usize = 1;
pub const ICONST_M1: usize = 2;
pub const ICONST_5: usize = 8;
pub const LCONST_0: usize = 9;
pub const LCONST_1: usize = 10;
pub const FCONST_0: usize = 11;
pub const FCONST_2: usize = 13;
pub const DCONST_0: usize = 14;
pub const DCONST_1: usize = 15;
pub const BIPUSH: usize = 16;
pub const SIPUSH: usize = 17;
pub const LDC: usize = 18;
pub const LDC_W: usize = 19;
pub const ILOAD: usize = 21;
pub const ALOAD: usize = 25;
pub const ILOAD_0: usize = 26;
pub const ALOAD_3: usize = 45;
pub const IALOAD: usize = 46;
pub const SALOAD: usize = 53;
pub const ISTORE: usize = 54;
pub const ASTORE: usize = 58;
pub const ISTORE_0: usize = 59;
pub const ASTORE_3: usize = 78;
pub const IASTORE: usize = 79;
pub const SASTORE: usize = 86;
pub const POP: usize = 87;
pub const POP2: usize = 88;
pub const DUP: usize = 89;
pub const DUP2_X2: usize = 94;
pub const SWAP: usize = 95;
pub const IADD: usize = 96;
pub const DREM: usize = 115;
pub const ISHL: usize = 120;
pub const LUSHR: usize = 125;
pub const IAND: usize = 126;
pub const LXOR: usize = 131;
pub const IINC: usize = 132;
pub const I2L: usize = 133;
pub const I2S: usize = 147;
pub const LCMP: usize = 148;
pub const FCMPL: usize = 149;
pub const FCMPG: usize = 150;
pub const DCMPL: usize = 151;
pub const DCMPG: usize = 152;
pub const IFEQ: usize = 153;
pub const IFLE: usize = 158;
pub const IF_ICMPEQ: usize = 159;
pub const IF_ACMPNE: usize = 166;
pub const GOTO: usize = 167;
pub const TABLESWITCH: usize = 170;
pub const LOOKUPSWITCH: usize = 171;
pub const GETSTATIC: usize = 178;
pub const GETFIELD: usize = 180;
pub const PUTFIELD: usize = 181;
pub const INVOKEVIRTUAL: usize = 182;
pub const INVOKESTATIC: usize = 184;
pub const INVOKEINTERFACE: usize = 185;
pub const INVOKEDYNAMIC: usize = 186;
pub const NEW: usize = 187;
pub const NEWARRAY: usize = 188;
pub const ANEWARRAY: usize = 189;
pub const ARRAYLENGTH: usize = 190;
pub const ATHROW: usize = 191;
pub const CHECKCAST: usize = 192;
pub const INSTANCEOF: usize = 193;
pub const MONITORENTER: usize = 194;
pub const MONITOREXIT: usize = 195;
pub const MULTIANEWARRAY: usize = 197;
pub const IFNULL: usize = 198;
pub const IFNONNULL: usize = 199;
pub const GOTO_W: usize = 200;

// OpenJ9's own, into which it rewrites a class as it loads it.
/// `ldc2_w` of a `long`.
pub const LDC_LONG: usize = 20;
/// The first of the returns, which go by the result's slots and by whether the method is synchronized.
pub const RETURN_0: usize = 172;
pub const SYNCHRONIZED_RETURN_2: usize = 177;
/// Each wide form has an opcode of its own.
pub const IINC_W: usize = 213;
/// An `aload_0` that a `getfield` follows.
pub const ALOAD_0_GETFIELD: usize = 215;
/// A `new` that a `dup` follows.
pub const NEW_DUP: usize = 216;
pub const ILOAD_W: usize = 217;
pub const ISTORE_W: usize = 222;
pub const ASTORE_W: usize = 226;
pub const CONSTRUCTOR_RETURN: usize = 228;
pub const GENERIC_RETURN: usize = 229;
/// Two bytes that precede each `invokeinterface`.
pub const INVOKEINTERFACE_PREFIX: usize = 231;
pub const INVOKEHANDLE: usize = 232;
/// These two find their constant through a table of the class.
pub const INVOKESTATIC_SPLIT: usize = 234;
pub const INVOKESPECIAL_SPLIT: usize = 235;
/// The first of the returns that narrow their result.
pub const RETURN_CHAR: usize = 236;
pub const RETURN_BOOLEAN: usize = 239;
/// `ldc2_w` of a `double`.
pub const LDC_DOUBLE: usize = 249;
