//! The layouts that only some answers need, one module for each kind of answer.

/// Virtual threads, from Java 19.
pub mod continuations {
    crate::layout::layout! {
        structures {
            continuation: J9VMContinuation {
                sp: "sp", pc: "pc", literals: "literals", arg0: "arg0EA", j2i_frame: "j2iFrame", stack: "stackObject",
                decompilations: "decompilationStack", registers: "jitGPRs", i2j: "i2jState",
                older_entry: "oldEntryLocalStorage",
            }
        }
        constants {
            state: ContinuationState {
                carrier: "J9_GC_CONTINUATION_STATE_CARRIERID_MASK", finished: "J9_GC_CONTINUATION_STATE_FINISHED",
            }
        }
    }
}

/// The collector's lists of continuations.
pub mod continuation_lists {
    crate::layout::layout! {
        structures {
            gc: MM_GCExtensions { lists: "continuationObjectLists", option: "continuationListOption" optional }
            thread: J9VMThread { gc: "gcExtensions" }
            environment: MM_EnvironmentBase { delegate: "_delegate" }
            delegate: MM_EnvironmentDelegate { buffers: "_gcEnv" }
            buffers: GC_Environment { continuations: "_continuationObjectBuffer" }
            list: MM_ContinuationObjectList { head: "_head", prior: "_priorHead", next: "_nextList" }
            buffer: MM_ContinuationObjectBuffer { head: "_head" }
        }
        constants { options: ListOptions { disabled: "disable_continuation_list" optional } }
    }
}

/// Why a virtual thread is pinned.
pub mod pins {
    crate::layout::layout! {
        structures {
            thread: J9VMThread {
                pin_count: "continuationPinCount", monitor_count: "ownedMonitorCount", call_out_count: "callOutCount",
            }
        }
    }
}

/// The owners of monitors.
pub mod locks {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM { tables: "monitorTables", table_count: "monitorTableCount" }
            monitor: J9ObjectMonitor { raw: "monitor", lock_word: "alternateLockword" }
            raw_monitor: J9ThreadMonitor { owner: "owner", object: "userData" }
            table: J9HashTable { buckets: "nodes", length: "tableSize", node_size: "listNodeSize" }
        }
        constants {
            bits: LockBits {
                inflated: "OBJECT_HEADER_LOCK_INFLATED", reserved: "OBJECT_HEADER_LOCK_RESERVED",
                learning: "OBJECT_HEADER_LOCK_LEARNING", count: "OBJECT_HEADER_LOCK_RECURSION_MASK",
                learning_count: "OBJECT_HEADER_LOCK_LEARNING_RECURSION_MASK", all: "OBJECT_HEADER_LOCK_BITS_MASK",
            }
        }
    }
}

/// The monitors that a virtual thread holds or waits for while it is unmounted, from Java 24.
pub mod unmounted_locks {
    crate::layout::layout! {
        structures {
            continuation: J9VMContinuation {
                monitors: "monitorEnterRecords", jni_monitors: "jniMonitorEnterRecords", thread: "vthread",
                awaited: "objectWaitMonitor", suspended_in: "returnState",
            }
            monitor: J9ObjectMonitor { owner: "ownerContinuation" }
        }
        constants {
            suspended_in: Suspensions {
                plain_yield: "J9VM_CONTINUATION_RETURN_FROM_YIELD", wait: "J9VM_CONTINUATION_RETURN_FROM_OBJECT_WAIT",
            }
        }
    }
}

/// The values and monitors in frames.
pub mod slots {
    crate::layout::layout! {
        structures {
            thread: J9VMThread {
                monitors: "monitorEnterRecords", jni_monitors: "jniMonitorEnterRecords",
                local_references: "jniLocalReferences",
            }
            monitor_record: J9MonitorEnterRecord { object: "object", frame: "arg0EA", next: "next" }
            local_references: J9JNIReferenceFrame { kind: "type", previous: "previous", references: "references" }
            body: J9JITExceptionTable {
                scalar_temps: "scalarTempSlots", object_temps: "objectTempSlots", pushes: "prologuePushes",
                saved: "registerSaveDescription",
            }
            atlas: J9JITStackAtlas {
                allocations: "stackAllocMap", parameter_base: "parmBaseOffset", parameters: "numberOfParmSlots",
                local_base: "localBaseOffset",
            }
            pool_constant: J9ROMSingleSlotConstantRef { data: "data", tag: "cpType" }
        }
        constants {
            jni: JniConstants {
                redirected: "J9_SSF_JNI_REFS_REDIRECTED", pushed: "J9_SSF_JNI_PUSHED_REF_COUNT_MASK",
                allocated: "J9_SSF_CALL_OUT_FRAME_ALLOC", internal: "JNIFRAME_TYPE_INTERNAL",
            }
            tags: ConstantTags {
                mask: "J9DescriptionCpTypeMask", scalar: "J9DescriptionCpTypeScalar",
                dynamic: "J9DescriptionCpTypeConstantDynamic",
            }
        }
    }
}

/// The pools in which the VM keeps JNI references.
pub mod pools {
    crate::layout::layout! {
        structures {
            pool: J9Pool { element_size: "elementSize", capacity: "elementsPerPuddle", puddles: "puddleList" }
            puddles: J9PoolPuddleList { first: "nextPuddle" }
            puddle: J9PoolPuddle (size) { elements: "firstElementAddress", next: "nextPuddle" }
        }
    }
}

/// The state of a running interpreter, with compressed references.
pub mod compressed_interpreter {
    crate::layout::layout! {
        structures {
            state: VM_BytecodeInterpreterCompressed {
                vm: "_vm", thread: "_currentThread", arg0: "_arg0EA", literals: "_literals",
            }
        }
    }
}

/// The same with full references.
pub mod full_interpreter {
    crate::layout::layout! {
        structures {
            state: VM_BytecodeInterpreterFull {
                vm: "_vm", thread: "_currentThread", arg0: "_arg0EA", literals: "_literals",
            }
        }
    }
}

/// A walk of the heap.
pub mod heap_walk {
    crate::layout::layout! {
        structures {
            gc: MM_GCExtensions { regions: "heapRegionManager", marks: "previousMarkMap" }
            marks: MM_HeapMap { base: "_heapBase", bits: "_heapMapBits" }
            regions: MM_HeapRegionManager {
                table: "_regionTable", count: "_tableRegionCount", stride: "_tableDescriptorSize",
                others: "_auxRegionDescriptorList",
            }
            region: MM_HeapRegionDescriptor {
                low: "_lowAddress", high: "_highAddress", kind: "_regionType", span: "_regionsInSpan",
                next: "_nextRegion",
            }
            hole: MM_HeapLinkedFreeHeader { size: "_size" }
            thread: J9VMThread {
                alloc: "heapAlloc", top: "heapTop", dirty_alloc: "nonZeroHeapAlloc", dirty_top: "nonZeroHeapTop",
                buffer: "allocateThreadLocalHeap", dirty_buffer: "nonZeroAllocateThreadLocalHeap",
            }
            buffer: J9ModronThreadLocalHeap { top: "realHeapTop" }
        }
        constants {
            kinds: RegionKinds {
                ordered: "MM_HeapRegionDescriptor__RegionType.ADDRESS_ORDERED",
                marked: "MM_HeapRegionDescriptor__RegionType.ADDRESS_ORDERED_MARKED",
            }
        }
    }
}

/// What the VM itself keeps alive.
pub mod roots {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM { global_references: "jniGlobalReferences" }
            thread: J9VMThread {
                exception: "currentException", jit_exception: "jitException", stop: "stopThrowable",
                spare_error: "outOfMemoryError", scoped_values: "scopedValueCache" optional, flags: "privateFlags",
            }
            class: J9Class { pool: "ramConstantPool", call_sites: "callSites", invocations: "invokeCache" }
            rom_class: J9ROMClass {
                pool: "ramConstantPoolCount", call_sites: "callSiteCount", invocations: "invokeCacheCount",
                pool_types: "cpShapeDescription",
            }
            pool_entry: J9RAMConstantPoolItem (size) {}
        }
        constants {
            flags: PrivateFlags { out_of_memory: "J9_PRIVATE_FLAGS_OUT_OF_MEMORY" }
            types: PoolTypes {
                string: "J9CPTYPE_STRING", annotation_text: "J9CPTYPE_ANNOTATION_UTF8", method_type: "J9CPTYPE_METHOD_TYPE",
                method_handle: "J9CPTYPE_METHODHANDLE", dynamic: "J9CPTYPE_CONSTANT_DYNAMIC",
            }
        }
    }
}

/// The objects whose finalizers have yet to run.
pub mod finalizers {
    crate::layout::layout! {
        structures {
            gc: MM_GCExtensions { lists: "unfinalizedObjectLists", queues: "finalizeListManager" }
            queues: GC_FinalizeListManager { system: "_systemFinalizableObjects", others: "_defaultFinalizableObjects" }
            thread: J9VMThread { gc: "gcExtensions" }
            environment: MM_EnvironmentBase { delegate: "_delegate" }
            delegate: MM_EnvironmentDelegate { buffers: "_gcEnv" }
            buffers: GC_Environment { unfinalized: "_unfinalizedObjectBuffer" }
            list: MM_UnfinalizedObjectList { head: "_head", next: "_nextList" }
            buffer: MM_UnfinalizedObjectBuffer { head: "_head" }
        }
    }
}

/// `jinfo`.
pub mod settings {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM { arguments: "vmArgsArray", management: "managementData" }
            arguments: J9VMInitArgs { jni: "actualVMArgs" }
            management: J9JavaLangManagementData {
                started: "vmStartTime", heap_used: "postCollectionHeapUsed", collectors: "garbageCollectors",
                collector_count: "supportedCollectors",
            }
            collector: J9GarbageCollectorData (size) { name: "name", time: "totalGCTime", last: "lastGcInfo" }
            collection: J9GarbageCollectionInfo { number: "index" }
            gc: MM_GCExtensionsBase { limit: "memoryMax" }
            segment: J9MemorySegment { top: "heapAlloc" }
        }
    }
}

/// Identity hash codes.
pub mod hashes {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM { flags: "extendedRuntimeFlags", salts: "identityHashData" }
            salts: J9IdentityHashData {
                start: "hashData1", end: "hashData2", shift: "hashData3", policy: "hashSaltPolicy",
                table: "hashSaltTable",
            }
        }
        constants {
            flags: HashFlags {
                hashed: "OBJECT_HEADER_HAS_BEEN_HASHED_IN_CLASS", positive: "J9_EXTENDED_RUNTIME_POSITIVE_HASHCODE",
                unsalted: "J9_IDENTITY_HASH_SALT_POLICY_NONE", by_region: "J9_IDENTITY_HASH_SALT_POLICY_REGION",
            }
        }
    }
}

/// `nmt-stacks`.
pub mod stack_memory {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM {
                thread_cache_size: "continuationT1Size" optional, cache: "continuationT2Cache" optional,
                cache_size: "continuationT2Size" optional,
            }
            thread: J9VMThread { cache: "continuationT1Cache" optional }
            omr_thread: OMR_VMThread { name: "threadName" }
            os_thread: J9Thread { category: "category" }
        }
        constants {
            categories: ThreadCategories {
                system: "J9THREAD_CATEGORY_SYSTEM_THREAD", collector: "J9THREAD_CATEGORY_SYSTEM_GC_THREAD",
                compiler: "J9THREAD_CATEGORY_SYSTEM_JIT_THREAD",
            }
        }
    }
}

/// `--verbose`.
pub mod details {
    crate::layout::layout! {
        structures {
            thread: J9VMThread { private_flags: "privateFlags", event_data: "debugEventData1" }
        }
    }
}

/// The stack of a thread that has crashed in Java code.
pub mod crash {
    crate::layout::layout! {
        structures {
            ras: J9RAS { crash: "crashInfo" }
            crash: J9RASCrashInfo { thread: "failingThread", report: "gpInfo" }
        }
    }
}

/// `jwhatis`, and JNI's handles and ids.
pub mod pointers {
    crate::layout::layout! {
        structures {
            vm: J9JavaVM { global: "jniGlobalReferences", weak: "jniWeakGlobalReferences" }
            thread: J9VMThread (size) {}
            class: J9Class { ids: "jniIDs" }
            body: J9JITExceptionTable { level: "hotness" }
            method_id: J9JNIMethodID { method: "method" }
            field_id: J9JNIFieldID { shape: "field", class: "declaringClass" }
        }
    }
}

/// The annotations of classes.
pub mod annotations {
    crate::layout::layout! {
        structures {
            rom_class: J9ROMClass (size) { pool: "romConstantPoolCount", pool_types: "cpShapeDescription" }
            constant: J9ROMSingleSlotConstantRef (size) { data: "data" }
        }
        constants {
            attributes: Attributes { annotations: "J9_ROMCLASS_OPTINFO_CLASS_ANNOTATION_INFO" }
            types: PoolTypes { text: "J9CPTYPE_ANNOTATION_UTF8", int: "J9CPTYPE_INT" }
        }
    }
}

/// The lines of Kotlin's inline functions.
pub mod source_maps {
    crate::layout::layout! {
        structures {}
        constants { attributes: Attributes { source_map: "J9_ROMCLASS_OPTINFO_SOURCE_DEBUG_EXTENSION" } }
    }
}
