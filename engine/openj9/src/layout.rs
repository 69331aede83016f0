//! The offsets and constants that every answer needs, resolved once from the blob. The rest are in `parts`.
//!
//! Each member is named for the VM's own. One marked `optional` is missing from some releases or builds.

pub mod parts;
mod resolve;

use jweft_model::{Error, Result};

use self::resolve::layout;
use crate::blob::Catalogue;

impl Layout {
    /// Looks up every member.
    pub fn resolve(blob: &dyn Catalogue) -> Result<Self> {
        Self::look_up(blob).map_err(|name| {
            Error::unsupported(format!(
                "it lacks {name}, so jweft doesn't know this release"
            ))
        })
    }
}

layout! {
    structures {
        ras: J9RAS (size) {
            length: "length", vm: "vm", service_level: "serviceLevel", main_thread_offset: "mainThreadOffset",
            next_thread_offset: "omrthreadNextOffset", os_thread_offset: "osthreadOffset", id_offset: "idOffset",
        }
        vm: J9JavaVM {
            ras: "j9ras", main_thread: "mainThread", gc_policy: "gcPolicy", jit_config: "jitConfig",
            call_in_return: "callInReturnPC", runtime_flags: "runtimeFlags", runtime_flags2: "extendedRuntimeFlags2",
            reference_shift: "compressedPointersShift", class_segments: "classMemorySegments",
            boot_loader: "systemClassLoader", hidden_fields: "hiddenInstanceFields", cache_line: "dCacheLineSize",
            gc: "gcExtensions", alignment: "objectAlignmentInBytes", leaf_size: "arrayletLeafSize",
            array_header: "contiguousIndexableHeaderSize", spine_header: "discontiguousIndexableHeaderSize",
            array_layout: "indexableObjectLayout" optional, shared_classes: "sharedClassConfig",
            exclusive: "exclusiveAccessState", runtime_flags3: "extendedRuntimeFlags3" optional,
        }
        shared_classes: J9SharedClassConfig { caches: "cacheDescriptorList" }
        shared_cache: J9SharedClassCacheDescriptor { start: "cacheStartAddress", next: "next" }

        thread: J9VMThread {
            sp: "sp", pc: "pc", literals: "literals", arg0: "arg0EA", j2i_frame: "j2iFrame", stack: "stackObject",
            decompilations: "decompilationStack", entry: "entryLocalStorage", next: "linkNext", os_thread: "osThread",
            omr: "omrVMThread", object: "threadObject", public_flags: "publicFlags", in_native: "inNative",
            blocker: "blockingEnterObject", jit_return: "jitReturnAddress", carrier: "carrierThreadObject" optional,
            continuation: "currentContinuation" optional,
        }
        omr_thread: OMR_VMThread {  state: "vmState" }
        os_thread: J9Thread { tid: "tid", flags: "flags",  handle: "handle" }
        stack: J9JavaStack (size) { end: "end", is_virtual: "isVirtual" optional }
        entry: J9VMEntryLocalStorage {
            older: "oldEntryLocalStorage", registers: "jitGlobalStorageBase", i2j: "i2jState",
        }
        i2j: J9I2JState { sp: "returnSP", arg0: "a0", literals: "literals", pc: "pc" }
        decompilation: J9JITDecompilationInfo { next: "next", pc: "pc", pc_address: "pcAddress" }

        frame: J9SFStackFrame (size) { literals: "savedCP", pc: "savedPC", arg0: "savedA0" }
        special_frame: J9SFSpecialFrame (size) { flags: "specialFrameFlags" }
        method_frame: J9SFMethodFrame (size) { method: "method", flags: "specialFrameFlags" }
        call_in_frame: J9SFJNICallInFrame (size) { flags: "specialFrameFlags" }
        resolve_frame: J9SFJITResolveFrame (size) { flags: "specialFrameFlags", pc: "returnAddress" }
        j2i_frame: J9SFJ2IFrame (size) {
            i2j: "i2jState", previous: "previousJ2iFrame", registers: "jit_rbx", pc: "returnAddress",
        }

        jit: J9JITConfig { code_caches: "translationArtifacts", i2j_returns: "i2jReturnTable" }
        tree: J9AVLTree { root: "rootNode" }
        tree_node: J9AVLTreeNode { left: "leftChild", right: "rightChild" }
        code_cache: J9JITHashTable { buckets: "buckets", start: "start", end: "end" }
        body: J9JITExceptionTable {
            method: "ramMethod", start: "startPC", warm_end: "endWarmPC", cold_start: "startColdPC", end: "endPC",
            frame_size: "totalFrameSize", arguments: "slots", flags: "flags", atlas: "gcStackAtlas",
            call_sites: "inlinedCalls",
        }
        atlas: J9JITStackAtlas (size) {
            internal_pointers: "internalPointerMap", maps: "numberOfMaps", map_bytes: "numberOfMapBytes",
        }
        call_site: TR_InlinedCallSite (size) { method: "_methodInfo", position: "_byteCodeInfo" }

        class: J9Class {
            eyecatcher: "eyecatcher", rom: "romClass", superclasses: "superclasses", depth: "classDepthAndFlags",
            loader: "classLoader", mirror: "classObject", status: "initializeStatus", methods: "ramMethods",
            statics: "ramStatics", instance_size: "totalInstanceSize", lock: "lockOffset", hole: "backfillOffset",
            finalize_link: "finalizeLinkOffset", next: "nextClassInSegment",
        }
        array_class: J9ArrayClass { leaf: "leafComponentType", arity: "arity" }
        rom_class: J9ROMClass {
            size: "romSize", name: "className", modifiers: "modifiers", extra_modifiers: "extraModifiers",
            methods: "romMethods", method_count: "romMethodCount", fields: "romFields", field_count: "romFieldCount",
            optional_flags: "optionalFlags", optional: "optionalInfo", call_sites: "callSiteData",
            static_splits: "staticSplitMethodRefIndexes", special_splits: "specialSplitMethodRefIndexes",
        }
        rom_field: J9ROMFieldShape (size) { modifiers: "modifiers" }
        hidden_field: J9HiddenInstanceField { class: "className", shape: "shape", offset: "fieldOffset", next: "next" }
        names: J9ROMNameAndSignature { name: "name", signature: "signature" }
        method: J9Method (size) { bytecodes: "bytecodes", pool: "constantPool" }
        pool: J9ConstantPool { class: "ramClass", rom: "romConstantPool" }
        pool_member: J9ROMMethodRef (size) { names: "nameAndSignature" }
        rom_method: J9ROMMethod (size) {
            modifiers: "modifiers", size_low: "bytecodeSizeLow", size_high: "bytecodeSizeHigh",
            arguments: "argCount", temps: "tempCount",
        }
        exceptions: J9ExceptionInfo (size) { catches: "catchCount", throws: "throwCount" }
        handler: J9ExceptionHandler (size) { start: "startPC", end: "endPC", target: "handlerPC" }
        parameter: J9MethodParameter (size) {}
        debug_info: J9MethodDebugInfo (size) { lines: "lineNumberCount", variables: "varInfoCount" }
        segments: J9MemorySegmentList { first: "nextSegment" }
        segment: J9MemorySegment { kind: "type", base: "heapBase", next: "nextSegment" }

        gc: MM_GCExtensions { concurrent_scavenger: "concurrentScavenger" optional }
    }

    constants {
        frames: FrameTypes {
            end: "J9SF_FRAME_TYPE_END_OF_STACK", special: "J9SF_FRAME_TYPE_GENERIC_SPECIAL",
            method: "J9SF_FRAME_TYPE_METHOD", internal: "J9SF_FRAME_TYPE_NATIVE_METHOD",
            jni: "J9SF_FRAME_TYPE_JNI_NATIVE_METHOD", call_out: "J9SF_FRAME_TYPE_JIT_JNI_CALLOUT",
            resolve: "J9SF_FRAME_TYPE_JIT_RESOLVE", highest: "J9SF_MAX_SPECIAL_FRAME_TYPE",
            invisible: "J9SF_A0_INVISIBLE_TAG",
        }
        frame_flags: FrameFlags {
            from_jit: "J9_STACK_FLAGS_JIT_TRANSITION_TO_INTERPRETER_MASK", resolving: "J9_STACK_FLAGS_JIT_FRAME_SUB_TYPE_MASK",
        }
        resolve: Resolves {
            data: "J9_STACK_FLAGS_JIT_DATA_RESOLVE", static_method: "J9_STACK_FLAGS_JIT_STATIC_METHOD_RESOLVE",
            special_method: "J9_STACK_FLAGS_JIT_SPECIAL_METHOD_RESOLVE",
            virtual_method: "J9_STACK_FLAGS_JIT_VIRTUAL_METHOD_RESOLVE",
            interface_method: "J9_STACK_FLAGS_JIT_INTERFACE_METHOD_RESOLVE",
            lookup: "J9_STACK_FLAGS_JIT_LOOKUP_RESOLVE", recompilation: "J9_STACK_FLAGS_JIT_RECOMPILATION_RESOLVE",
            overflow: "J9_STACK_FLAGS_JIT_STACK_OVERFLOW_RESOLVE_FRAME",
            failed_enter: "J9_STACK_FLAGS_JIT_FAILED_METHOD_MONITOR_ENTER_RESOLVE",
            catch: "J9_STACK_FLAGS_JIT_EXCEPTION_CATCH_RESOLVE",
        }
        code: CodeConstants {
            wide_offsets: "JIT_METADATA_GC_MAP_32_BIT_OFFSETS", internal_pointers: "INTERNAL_PTR_REG_MASK",
            i2j_returns: "J9SW_JIT_RETURN_TABLE_SIZE", pool_tags: "J9_STARTPC_STATUS",
            source_file: "J9_ROMCLASS_OPTINFO_SOURCE_FILE_NAME",
            generic_variable: "J9_ROMCLASS_OPTINFO_VARIABLE_TABLE_HAS_GENERIC",
        }
        methods: MethodFlags {
            is_static: "J9AccStatic", native: "J9AccNative", synchronized: "J9AccSynchronized",
            hidden: "J9AccMethodFrameIteratorSkip", object_constructor: "J9AccMethodObjectConstructor",
            empty: "J9AccEmptyMethod", extended: "J9AccMethodHasExtendedModifiers",
            generic: "J9AccMethodHasGenericSignature", exceptions: "J9AccMethodHasExceptionInfo",
            annotations: "J9AccMethodHasMethodAnnotations",
            parameter_annotations: "J9AccMethodHasParameterAnnotations",
            default_annotation: "J9AccMethodHasDefaultAnnotation",
            type_annotations: "CFR_METHOD_EXT_HAS_METHOD_TYPE_ANNOTATIONS",
            code_annotations: "CFR_METHOD_EXT_HAS_CODE_TYPE_ANNOTATIONS", debug_info: "J9AccMethodHasDebugInfo",
            stack_map: "J9AccMethodHasStackMap", parameters: "J9AccMethodHasMethodParameters",
        }
        fields: FieldFlags {
            constant: "J9FieldFlagConstant", wide: "J9FieldSizeDouble", generic: "J9FieldFlagHasGenericSignature",
            annotations: "J9FieldFlagHasFieldAnnotations", type_annotations: "J9FieldFlagHasTypeAnnotations",
        }
        classes: ClassFlags {
            array: "J9AccClassArray", primitive: "J9AccClassInternalPrimitiveType", anonymous: "J9AccClassAnonClass",
            hidden: "J9AccClassHidden", contended: "J9AccClassIsContended", depth: "J9AccClassDepthMask",
            dying: "J9AccClassDying", replaced: "J9AccClassHotSwappedOut", segment: "MEMORY_TYPE_RAM_CLASS",
            interface: "J9AccInterface", alignment: "J9_REQUIRED_CLASS_ALIGNMENT", status: "J9ClassInitStatusMask",
        }
        objects: ObjectConstants {
            compressed: "J9_EXTENDED_RUNTIME2_COMPRESS_OBJECT_REFERENCES",
            has_full_references: "OMR_GC_FULL_POINTERS" optional,
            moved: "OBJECT_HEADER_HAS_BEEN_MOVED_IN_CLASS", hole: "J9_GC_OBJ_HEAP_HOLE",
            hole_mask: "J9_GC_OBJ_HEAP_HOLE_MASK", short_hole: "J9_GC_SINGLE_SLOT_HOLE",
            smallest: "J9_GC_MINIMUM_OBJECT_SIZE", forwarded: "OMR_FORWARDED_TAG",
            off_heap: "J9IndexableObjectLayout_DataAddr_NoArraylet" optional,
        }
        policies: Policies {
            gencon: "J9_GC_POLICY_GENCON", balanced: "J9_GC_POLICY_BALANCED",
            optthruput: "J9_GC_POLICY_OPTTHRUPUT", optavgpause: "J9_GC_POLICY_OPTAVGPAUSE",
            metronome: "J9_GC_POLICY_METRONOME", nogc: "J9_GC_POLICY_NOGC",
        }
        options: Options {
            show_hidden: "J9_RUNTIME_SHOW_HIDDEN_FRAMES",
            unmount_with_monitors: "J9_EXTENDED_RUNTIME3_YIELD_PINNED_CONTINUATION" optional,
            guard_pages: "J9_EXTENDED_RUNTIME3_JAVA_STACK_GUARD_PAGES" optional,
        }
        statuses: ThreadStatuses {
            running: "J9VMTHREAD_STATE_RUNNING", blocked: "J9VMTHREAD_STATE_BLOCKED", dead: "J9VMTHREAD_STATE_DEAD",
            waiting: "J9VMTHREAD_STATE_WAITING", timed_waiting: "J9VMTHREAD_STATE_WAITING_TIMED",
            parked: "J9VMTHREAD_STATE_PARKED", timed_parked: "J9VMTHREAD_STATE_PARKED_TIMED",
            sleeping: "J9VMTHREAD_STATE_SLEEPING",
        }
        threads: ThreadFlags {
            suspended: "J9_PUBLIC_FLAGS_HALT_THREAD_JAVA_SUSPEND",
            vm_access: "J9_PUBLIC_FLAGS_VM_ACCESS", blocked: "J9_PUBLIC_FLAGS_THREAD_BLOCKED",
            waiting: "J9_PUBLIC_FLAGS_THREAD_WAITING", parked: "J9_PUBLIC_FLAGS_THREAD_PARKED",
            sleeping: "J9_PUBLIC_FLAGS_THREAD_SLEEPING", timed: "J9_PUBLIC_FLAGS_THREAD_TIMED",
            os_blocked: "J9THREAD_FLAG_BLOCKED", os_notified: "J9THREAD_FLAG_NOTIFIED",
            os_sleeping: "J9THREAD_FLAG_SLEEPING",
            activity: "J9VMSTATE_MAJOR", collecting: "J9VMSTATE_GC",
            idle_collector: "OMRVMSTATE_GC_DISPATCHER_IDLE", exclusive: "J9_XACCESS_EXCLUSIVE",
        }
    }

    parts {
        continuations, continuation_lists, pins, locks, unmounted_locks, slots, pools, compressed_interpreter,
        full_interpreter, heap_walk, roots, finalizers, settings, hashes, stack_memory, details, crash, pointers,
        annotations, source_maps,
    }
}
