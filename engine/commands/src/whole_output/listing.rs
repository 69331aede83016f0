//! `vthreads` without a form.

use expect_test::expect;
use jweft_model::{State, Topic, VmState};
use jweft_snapshot::{Fact, SourceKind};
use jweft_target::Address;

use super::synthetic::{DECODER, PARK, RUN, SyntheticJvm, object, server};
use super::terminal::run;

#[test]
fn the_list_has_a_line_for_each_virtual_thread() {
    expect![[r#"
        7 virtual threads (HotSpot 25.0.1+8, G1)
        4 WAITING, 2 RUNNABLE, 1 TIMED_WAITING; 2 mounted, 1 pinned

        cstack 0x71002300  RUNNABLE       #35 "report"      shop.Report.sum(Report.java:9)  [on #21 "ForkJoinPool-1-worker-21"]
        cstack 0x71002400  WAITING        #36 "decoder"     shop.Codec.refill(Codec.java:58) calls LockSupport.park  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]
        cstack 0x71001f00  WAITING        #31 "request-31"  shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002000  WAITING        #32 "request-32"  shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002100  WAITING        #33 "request-33"  shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002200  TIMED_WAITING  #34               shop.Cache.expire(Cache.java:77) calls Thread.sleep
        cstack 0x71002500  RUNNABLE       #37 "mailer"      shop.Mailer.send(Mailer.java:15) calls Thread.yield  [waits for a carrier]
    "#]].assert_eq(&run("vthreads", &server()));
}

#[test]
fn platform_adds_the_carriers_and_the_other_platform_threads() {
    expect![[r#"
        4 virtual threads and 3 platform threads of 10 match (HotSpot 25.0.1+8, G1)
        7 WAITING; 1 mounted, 1 pinned

        cstack 0x71002400  WAITING  #36 "decoder"                   shop.Codec.refill(Codec.java:58) calls LockSupport.park  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]
        cstack 0x71000300  WAITING  #3 "main"                       shop.Main.main(Main.java:12) calls LockSupport.park  [platform]
        cstack 0x71001500  WAITING  #21 "ForkJoinPool-1-worker-21"  jdk.internal.vm.Continuation.run(Continuation.java:251)  [platform, carries #35 "report"]
        cstack 0x71001600  WAITING  #22 "ForkJoinPool-1-worker-22"  jdk.internal.vm.Continuation.run(Continuation.java:251)  [platform, carries #36 "decoder"]
        cstack 0x71001f00  WAITING  #31 "request-31"                shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002000  WAITING  #32 "request-32"                shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002100  WAITING  #33 "request-33"                shop.Pool.take(Pool.java:40) calls LockSupport.park
    "#]].assert_eq(&run("vthreads --platform --state WAITING", &server()));
}

#[test]
fn a_list_that_is_cut_says_how_to_get_the_rest() {
    expect![[r#"
        7 virtual threads (HotSpot 25.0.1+8, G1)
        4 WAITING, 2 RUNNABLE, 1 TIMED_WAITING; 2 mounted, 1 pinned

        cstack 0x71002300  RUNNABLE  #35 "report"   shop.Report.sum(Report.java:9)  [on #21 "ForkJoinPool-1-worker-21"]
        cstack 0x71002400  WAITING   #36 "decoder"  shop.Codec.refill(Codec.java:58) calls LockSupport.park  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]

        5 more threads not shown: --all shows every one, and --group sums them up.
    "#]].assert_eq(&run("vthreads --limit 2", &server()));
}

#[test]
fn stacks_shows_the_frames_that_java_would() {
    expect![[r#"
        2 virtual threads of 7 match (HotSpot 25.0.1+8, G1)
        2 WAITING; 1 mounted, 1 pinned

        cstack 0x71002400  WAITING  #36 "decoder"  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Codec.refill(Codec.java:58)
            at shop.Codec.decode(Native Method)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        cstack 0x71001f00  WAITING  #31 "request-31"
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Pool.take(Pool.java:40)
            at shop.Server.serve(Server.java:21)
            at java.lang.VirtualThread.run(VirtualThread.java:456)
    "#]].assert_eq(&run("vthreads --stacks --id 31,36", &server()));
}

#[test]
fn hidden_adds_the_frames_that_java_hides() {
    expect![[r#"
        1 virtual thread of 7 matches (HotSpot 25.0.1+8, G1)
        1 WAITING

        cstack 0x71001f00  WAITING  #31 "request-31"
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Pool.take(Pool.java:40)
            at shop.Server.serve(Server.java:21)
            at shop.Server$$Lambda.run(Server.java)
            at java.lang.VirtualThread.run(VirtualThread.java:456)
    "#]]
    .assert_eq(&run("vthreads --stacks --hidden --id 31", &server()));
}

#[test]
fn verbose_adds_what_the_vm_records() {
    let mut jvm = server();
    jvm.threads[DECODER].vm_state = Some(VmState::Pinned);
    let mut snapshot = jvm.snapshot();
    (snapshot.details).insert(DECODER, vec![("stack chunks", "2".into())]);
    expect![[r#"
        1 virtual thread of 7 matches (HotSpot 25.0.1+8, G1)
        1 WAITING; 1 mounted, 1 pinned

        cstack 0x71002400  WAITING  #36 "decoder"  shop.Codec.refill(Codec.java:58) calls LockSupport.park  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]
            VM state: PINNED
            OS thread: 4022
            continuation: 0x72002400
            stack size: 1.0 KiB
            stack chunks: 2
    "#]].assert_eq(&run("vthreads --verbose --pinned", snapshot));
}

#[test]
fn group_puts_the_largest_first() {
    expect![[r#"
        7 virtual threads (HotSpot 25.0.1+8, G1)
        4 WAITING, 2 RUNNABLE, 1 TIMED_WAITING; 2 mounted, 1 pinned

        3 threads WAITING, 3.8 KiB of stack: #31 "request-31", #32 "request-32", #33 "request-33"  cstack 0x71001f00
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Pool.take(Pool.java:40)
            at shop.Server.serve(Server.java:21)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        1 thread RUNNABLE, 1 mounted, 512 B of stack: #35 "report"  cstack 0x71002300
            at shop.Report.sum(Report.java:9)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        1 thread WAITING, 1 pinned (native call), 1.0 KiB of stack: #36 "decoder"  cstack 0x71002400
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Codec.refill(Codec.java:58)
            at shop.Codec.decode(Native Method)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        1 thread TIMED_WAITING, 768 B of stack: #34  cstack 0x71002200
            at java.lang.Thread.sleep(Thread.java:540)
            at shop.Cache.expire(Cache.java:77)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        1 thread RUNNABLE, 1 waiting for a carrier, 768 B of stack: #37 "mailer"  cstack 0x71002500
            at java.lang.Thread.yield(Thread.java:450)
            at shop.Mailer.send(Mailer.java:15)
            at java.lang.VirtualThread.run(VirtualThread.java:456)
    "#]].assert_eq(&run("vthreads --group", &server()));
}

#[test]
fn groups_that_are_left_out_are_counted() {
    expect![[r#"
        7 virtual threads (HotSpot 25.0.1+8, G1)
        4 WAITING, 2 RUNNABLE, 1 TIMED_WAITING; 2 mounted, 1 pinned

        3 threads WAITING, 3.8 KiB of stack: #31 "request-31", #32 "request-32", #33 "request-33"  cstack 0x71001f00
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Pool.take(Pool.java:40)
            at shop.Server.serve(Server.java:21)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        4 more groups with 4 threads not shown: --all shows every one.
    "#]].assert_eq(&run("vthreads --group --limit 1", &server()));
}

#[test]
fn the_ddr_format_has_nothing_but_its_lines() {
    let mut jvm = server();
    jvm.threads[DECODER].structure = Some(Address(0x7f00_0000_ab00));
    expect![[r#"
        !continuationstack 0x00007f000000ab00 !j9vmcontinuation 0x00007f000000ab00 !j9object 0x0000000072002400 (Continuation) !j9object 0x0000000071002400 (VThread) - decoder
        !continuationstack 0x0000000000000000 !j9vmcontinuation 0x0000000000000000 !j9object 0x0000000072002200 (Continuation) !j9object 0x0000000071002200 (VThread) - 
    "#]].assert_eq(&run("vthreads --format ddr --id 34,36", &jvm));
}

#[test]
fn continuations_without_a_thread_follow_the_threads() {
    let mut jvm = SyntheticJvm::default();
    jvm.virtual_thread(
        31,
        "reader",
        State::Waiting,
        &[PARK, "shop.Feed.read:8", RUN],
    );
    let snapshot = || {
        let mut snapshot = jvm.snapshot();
        let task = |address, place| {
            let frames = ["jdk.internal.vm.Continuation.yield:357", place];
            jvm.continuation(address, State::Waiting, &frames)
        };
        snapshot.tasks.all = vec![
            task(0x7400_0000, "shop.Pages.next:30"),
            task(0x7400_0100, "shop.Rows.next:44"),
        ]
        .into();
        snapshot.tasks.parents = vec![None, Some(object(0x7400_0000))];
        snapshot
    };
    expect![[r#"
        1 virtual thread (HotSpot 25.0.1+8, G1)
        1 WAITING

        cstack 0x71001f00  WAITING  #31 "reader"  shop.Feed.read(Feed.java:8) calls LockSupport.park

        2 continuations without a thread
        cstack 0x74000000  SUSPENDED  continuation  shop.Pages.next(Pages.java:30) calls Continuation.yield
        cstack 0x74000100  SUSPENDED  continuation  shop.Rows.next(Rows.java:44) calls Continuation.yield  [inside continuation 0x74000000]
    "#]].assert_eq(&run("vthreads --scan", snapshot()));
    expect![[r#"
        1 virtual thread (HotSpot 25.0.1+8, G1)
        1 WAITING

        cstack 0x71001f00  WAITING  #31 "reader"
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Feed.read(Feed.java:8)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        2 continuations without a thread
        cstack 0x74000000  SUSPENDED  continuation
            at jdk.internal.vm.Continuation.yield(Continuation.java:357)
            at shop.Pages.next(Pages.java:30)

        cstack 0x74000100  SUSPENDED  continuation  [inside continuation 0x74000000]
            at jdk.internal.vm.Continuation.yield(Continuation.java:357)
            at shop.Rows.next(Rows.java:44)
    "#]]
    .assert_eq(&run("vthreads --scan --stacks", snapshot()));
    expect![[r#"
        1 virtual thread (HotSpot 25.0.1+8, G1)
        1 WAITING

        1 thread WAITING, 768 B of stack: #31 "reader"  cstack 0x71001f00
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            at shop.Feed.read(Feed.java:8)
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        2 continuations without a thread
        cstack 0x74000000  SUSPENDED  continuation
            at jdk.internal.vm.Continuation.yield(Continuation.java:357)
            at shop.Pages.next(Pages.java:30)

        1 more task not shown: --all shows every one, and --group sums them up.
    "#]]
    .assert_eq(&run("vthreads --scan --group --limit 1", snapshot()));
}

#[test]
fn a_crash_comes_before_the_list() {
    let jvm = server();
    let mut snapshot = jvm.snapshot();
    snapshot.crash = Some(jvm.crash(DECODER));
    expect![[r#"
        The JVM crashed with SIGSEGV at address 0x10
          in inflate_block+0x40 in libcodec.so
          under java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
          on virtual thread #36 "decoder", carrier #22 "ForkJoinPool-1-worker-22", OS thread 4022  cstack --native 0x71002400

        1 virtual thread of 7 matches (HotSpot 25.0.1+8, G1)
        1 WAITING; 1 mounted, 1 pinned

        cstack 0x71002400  WAITING  #36 "decoder"  shop.Codec.refill(Codec.java:58) calls LockSupport.park  [on #22 "ForkJoinPool-1-worker-22", pinned: native call in shop.Codec.decode(Native Method)]
    "#]].assert_eq(&run("vthreads --pinned", snapshot));
}

#[test]
fn a_broken_stack_is_marked_and_makes_the_answer_partial() {
    let mut jvm = server();
    jvm.cut_stack(
        1,
        "cannot read the stack chunk at 0x73000000: it is not in the core",
    );
    expect![[r#"
        3 virtual threads of 7 match (HotSpot 25.0.1+8, G1)
        3 WAITING

        cstack 0x71001f00  WAITING  #31 "request-31"  shop.Pool.take(Pool.java:40) calls LockSupport.park
            incomplete: cannot read the stack chunk at 0x73000000: it is not in the core
        cstack 0x71002000  WAITING  #32 "request-32"  shop.Pool.take(Pool.java:40) calls LockSupport.park
        cstack 0x71002100  WAITING  #33 "request-33"  shop.Pool.take(Pool.java:40) calls LockSupport.park
        stderr: warning: thread #31 "request-31" is incomplete: cannot read the stack chunk at 0x73000000: it is not in the core
        exit status 3
    "#]].assert_eq(&run("vthreads --name request", &jvm));
}

#[test]
fn an_empty_list_says_whether_all_was_read() {
    let jvm = SyntheticJvm::default();
    expect![[r#"
        0 virtual threads (HotSpot 25.0.1+8, G1)
        --platform lists the platform threads too.
    "#]]
    .assert_eq(&run("vthreads", &jvm));
    let snapshot = jvm.snapshot();
    (snapshot.warnings).gap("virtual threads are missing: the heap is not in the core");
    expect![[r#"
        0 virtual threads in what could be read (HotSpot 25.0.1+8, G1)
        --platform lists the platform threads too.
        stderr: warning: virtual threads are missing: the heap is not in the core
        exit status 3
    "#]]
    .assert_eq(&run("vthreads", snapshot));
}

#[test]
fn a_note_about_unstarted_threads_follows_only_a_list_that_would_show_them() {
    let snapshot = || {
        let snapshot = SyntheticJvm::default().snapshot();
        (snapshot.warnings).note_about(Topic::Unstarted, "some were not sought");
        snapshot
    };
    expect![[r#"
        0 virtual threads (HotSpot 25.0.1+8, G1)
        --platform lists the platform threads too.
        stderr: note: some were not sought
    "#]]
    .assert_eq(&run("vthreads", snapshot()));
    expect![[r#"
        0 virtual threads of 0 match (HotSpot 25.0.1+8, G1)
        --platform lists the platform threads too.
    "#]]
    .assert_eq(&run("vthreads --pinned", snapshot()));
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let mut jvm = SyntheticJvm::default();
    jvm.virtual_thread(31, "a\u{1b}[2J\n\"b\"", State::Waiting, &[PARK, RUN]);
    expect![[r#"
        1 virtual thread (HotSpot 25.0.1+8, G1)
        1 WAITING

        cstack 0x71001f00  WAITING  #31 "a\u001b[2J\n\"b\""  java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
    "#]].assert_eq(&run("vthreads", &jvm));
}

#[test]
fn a_filter_that_a_dump_cannot_answer_is_refused() {
    let mut snapshot = server().snapshot();
    snapshot.source.kind = SourceKind::Dump {
        facts: vec![Fact::States],
    };
    expect![[r#"
        stderr: a thread dump has no record of pinning in this format; use --core or --pid
        exit status 2
    "#]]
    .assert_eq(&run("vthreads --pinned", snapshot));
}
