//! `nmt-stacks`.

use expect_test::expect;
use jweft_model::{StackPool, ThreadRole};
use jweft_snapshot::{OsStackUse, Role, Sizes, StackMemory, VirtualStacks};
use jweft_target::Evidence;

use super::terminal::printed;
use crate::nmt::print;

const KIB: u64 = 1024;

/// Four stacks of 2 MiB, measured in this way.
fn memory(evidence: Evidence) -> StackMemory {
    let threads = [
        ("main", Role::Known(ThreadRole::Java), 2032),
        ("pool-1-thread-1", Role::Known(ThreadRole::Java), 96),
        ("GC Thread#0", Role::Known(ThreadRole::Collector), 16),
        ("java", Role::Primordial, 8),
    ];
    let stack = |(os_tid, (name, role, touched)): (u32, (&str, Role, u64))| OsStackUse {
        os_tid,
        name: Some(name.into()),
        role,
        range: None,
        sizes: Sizes {
            reserved: Some(2048 * KIB),
            guard: Some(16 * KIB),
            committed: Some(touched * KIB),
            resident: Some(touched * KIB),
            used: Some(3000),
            ..Sizes::default()
        },
        exact: evidence == Evidence::Pagemap,
        evidence: Some(evidence),
        untracked: None,
    };
    StackMemory {
        stacks: (4001..).zip(threads).map(stack).collect(),
        virtual_stacks: VirtualStacks {
            count: Some(12_000),
            bytes: Some(9000 * KIB),
            in_heap: true,
        },
        pools: Vec::new(),
    }
}

#[test]
fn the_table_has_each_stack_then_each_role_then_all() {
    expect![[r#"
         OS TID  ROLE         RESERVED      GUARD  COMMITTED   RESIDENT       USED  NAME   (sizes in KiB)
           4001  java            2,048         16      2,032      2,032          3  main
           4002  java            2,048         16         96         96          3  pool-1-thread-1
           4003  collector       2,048         16         16         16          3  GC Thread#0
           4004  primordial      2,048         16          8          8          3  java

              2  java            4,096         32      2,128      2,128          6
              1  collector       2,048         16         16         16          3
              1  primordial      2,048         16          8          8          3
              4  in all          8,192         64      2,152      2,152         12

        Virtual threads hold 8.8 MiB of the Java heap in 12,000 stacks.
    "#]].assert_eq(&printed(|out| print(&memory(Evidence::Pagemap), out)));
}

#[test]
fn columns_and_explanations_appear_where_a_stack_has_such_memory() {
    let mut memory = memory(Evidence::Pagemap);
    memory.stacks.truncate(2);
    memory.stacks[0].sizes.huge = Some(2032 * KIB);
    let sizes = &mut memory.stacks[1].sizes;
    (sizes.swapped, sizes.resident) = (Some(64 * KIB), Some(32 * KIB));
    sizes.nmt_committed = Some(2048 * KIB);
    expect![[r#"
         OS TID  ROLE         RESERVED      GUARD  COMMITTED   RESIDENT       USED    SWAPPED       HUGE        NMT  NAME   (sizes in KiB)
           4001  java            2,048         16      2,032      2,032          3          ?      2,032          ?  main
           4002  java            2,048         16         96         32          3         64          ?      2,048  pool-1-thread-1

              2  java            4,096         32      2,128      2,064          6         64      2,032      2,048
              2  in all          4,096         32      2,128      2,064          6         64      2,032      2,048

        Virtual threads hold 8.8 MiB of the Java heap in 12,000 stacks.
        Transparent huge pages make up 2.0 MiB of what is resident, in 1 stack: one touch brings in a whole huge page. Set /sys/kernel/mm/transparent_hugepage/enabled to madvise, or keep -Xss under 2m.
        Swap holds 64.0 KiB of 1 stack, which counts as committed and not as resident.
        Native memory tracking counts far more as committed than has been touched, for 1 stack. Untouched pages cost no RAM.
        NMT is what native memory tracking has on record as committed, as of its last report. It counts the JVM's guard pages.
    "#]].assert_eq(&printed(|out| print(&memory, out)));
}

#[test]
fn what_a_core_cannot_tell_is_marked_and_explained() {
    let mut memory = memory(Evidence::CoreScan);
    memory.stacks.truncate(2);
    memory.stacks[1].sizes.used = None;
    memory.virtual_stacks = VirtualStacks::default();
    memory.pools.push(StackPool {
        name: "cached continuation stacks",
        count: 30,
        bytes: 600 * KIB,
    });
    expect![[r#"
         OS TID  ROLE         RESERVED      GUARD  COMMITTED   RESIDENT       USED  NAME   (sizes in KiB)
           4001  java            2,048         16      2,032      2,032          3  main
           4002  java            2,048         16         96         96          ?  pool-1-thread-1

              2  java            4,096         32      2,128      2,128          3
              2  in all          4,096         32      2,128      2,128          3

        How much of native memory virtual threads hold is unknown.
        30 cached continuation stacks hold 600.0 KiB.
        A core doesn't record which pages were in RAM. Committed and resident are estimated from the pages that are not all zeros.
        Used is unknown for 1 stack: the target has no stack pointer inside them.
    "#]].assert_eq(&printed(|out| print(&memory, out)));
}
