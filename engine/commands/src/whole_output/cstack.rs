//! `cstack`.

use expect_test::expect;
use jweft_model::{Location, SlotKind, State, Thread, Value, VmState};
use jweft_session::{Content, FrameLock, FullStack, JavaRow, LockRelation, Row, RowFrame};
use jweft_snapshot::{Crash, NativeFrame, ResourceKind};
use jweft_unwind::Found;

use super::synthetic::{
    DECODER, RUN, SEGMENTATION_FAULT, SyntheticJvm, brief, native_frame, object, server, slot,
    string,
};
use super::terminal::printed;
use crate::cstack::{Answer, print};

fn row(frame: RowFrame) -> Row {
    Row {
        frame,
        signal: None,
        after_gap: false,
    }
}

/// A row for each of a thread's frames.
fn stack_of(jvm: &SyntheticJvm, thread: &Thread) -> FullStack {
    let frames = thread.stack.iter().flat_map(|&it| jvm.stacks.frames(it));
    let rows = frames.map(|id| {
        row(RowFrame::Java(JavaRow {
            id,
            slots: None,
            locks: Vec::new(),
        }))
    });
    FullStack {
        children: Vec::new(),
        awaited: None,
        thread: thread.clone(),
        rows: rows.collect(),
        pinned: thread.pin().and_then(|pin| pin.frame),
        error: thread.error_in(&jvm.stacks),
        parent: None,
    }
}

fn java_row(stack: &mut FullStack, number: usize) -> &mut JavaRow {
    match &mut stack.rows[number].frame {
        RowFrame::Java(row) => row,
        RowFrame::Native(_) => panic!("row {number} is native"),
    }
}

fn text(
    jvm: &SyntheticJvm,
    crash: Option<Crash>,
    stack: FullStack,
    carrier: Option<FullStack>,
) -> String {
    let stacks = vec![(stack, carrier)];
    printed(|out| print(&Answer { crash, stacks }, &jvm.stacks, true, out))
}

#[test]
fn frames_show_how_they_run_and_their_locks() {
    let mut jvm = SyntheticJvm::default();
    let frames = [
        "java.lang.Object.wait0:native",
        "shop.Till.awaitChange:44 inlined",
        "shop.Till.pay:18 compiled",
        "shop.Server$$Lambda.run:-1 hidden",
        RUN,
    ];
    jvm.virtual_thread(31, "payer", State::Waiting, &frames);
    jvm.threads[0].vm_state = Some(VmState::Wait);
    let mut stack = stack_of(&jvm, &jvm.threads[0]);
    let lock = |relation, kind, address, class: &str| FrameLock {
        facts: None,
        relation,
        kind,
        object: Ok(object(address)),
        class: Some(class.into()),
        owner: None,
    };
    let till = |relation, kind| lock(relation, kind, 0x7600_0000, "shop.Till");
    let ledger = lock(
        LockRelation::Holds,
        ResourceKind::Monitor,
        0x7600_0100,
        "shop.Ledger",
    );
    let eliminated = FrameLock {
        object: Err("eliminated by the compiler".into()),
        ..ledger.clone()
    };
    java_row(&mut stack, 0).locks = vec![till(LockRelation::WaitsFor, ResourceKind::Notification)];
    java_row(&mut stack, 1).locks = vec![till(LockRelation::Released, ResourceKind::Monitor)];
    java_row(&mut stack, 2).locks = vec![ledger, eliminated];
    expect![[r#"
        virtual thread #31 "payer" WAITING (WAIT) at 0x71001f00
          #0  java.lang.Object.wait0(Native Method)
                 - waits for a notify on monitor 0x76000000 (shop.Till)
          #1  shop.Till.awaitChange(Till.java:44)  [inlined]
                 - gave up monitor 0x76000000 (shop.Till) while it waits
          #2  shop.Till.pay(Till.java:18)  [compiled]
                 - holds monitor 0x76000100 (shop.Ledger)
                 - holds a monitor (eliminated by the compiler)
          #3  shop.Server$$Lambda.run(Server.java)  [hidden]
          #4  java.lang.VirtualThread.run(VirtualThread.java:456)
    "#]]
    .assert_eq(&text(&jvm, None, stack, None));
}

#[test]
fn slots_show_each_value_and_where_it_was_read() {
    let mut jvm = SyntheticJvm::default();
    jvm.platform_thread(3, "main", State::Runnable, &["shop.Till.pay:18 compiled"]);
    let till = || Content::Object(brief(0x7600_0000, "shop.Till"));
    let local = |index, declaration, content| slot(SlotKind::Local, index, declaration, content);
    let customer = Content::Object(string(0x7700_0000, "Zoë \"Z\"\n"));
    let mut slots = vec![
        local(0, "shop.Till this", till()),
        local(1, "int count", Content::Plain(Value::Int(-1))),
        local(2, "java.lang.String customer", customer),
        local(
            3,
            "java.lang.Object note",
            Content::Plain(Value::Reference(None)),
        ),
        local(
            4,
            "double rate",
            Content::Unavailable("optimised out".into()),
        ),
        slot(SlotKind::Operand, 0, "", Content::Plain(Value::Raw(0xff))),
        slot(SlotKind::Monitor, 0, "", till()),
    ];
    slots[1].location = Location::Register("rbx");
    slots[2].stale = true;
    slots[4].location = Location::Nowhere;
    let mut stack = stack_of(&jvm, &jvm.threads[0]);
    java_row(&mut stack, 0).slots = Some(slots);
    expect![[r#"
        platform thread #3 "main" RUNNABLE at 0x71000300, OS thread 4003
          #0  shop.Till.pay(Till.java:18)  [compiled]
                 local 0: shop.Till this = 0x76000000  (at 0x73000100)
                 local 1: int count = -1  (in rbx)
                 local 2: java.lang.String customer = 0x77000000 "Zoë \"Z\"\n"  (at 0x730000f0)  [stale: the frame holds an older address]
                 local 3: java.lang.Object note = null  (at 0x730000e8)
                 local 4: double rate = <optimised out>
                 operand 0: 0xff  (at 0x73000100)
                 monitor 0: 0x76000000 shop.Till  (at 0x73000100)
    "#]].assert_eq(&text(&jvm, None, stack, None));
}

#[test]
fn the_carrier_follows_a_pinned_thread() {
    let jvm = server();
    let [stack, carrier] = [DECODER, DECODER + 1].map(|it| stack_of(&jvm, &jvm.threads[it]));
    expect![[r#"
        virtual thread #36 "decoder" WAITING at 0x71002400, OS thread 4022
          mounted on #22 "ForkJoinPool-1-worker-22"  cstack 0x71001600
          pinned: native call in frame #2
          #0  java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
          #1  shop.Codec.refill(Codec.java:58)
          #2  shop.Codec.decode(Native Method)
                 - pins the carrier: native call
          #3  java.lang.VirtualThread.run(VirtualThread.java:456)

        platform thread #22 "ForkJoinPool-1-worker-22" WAITING at 0x71001600, OS thread 4022
          carries #36 "decoder"  cstack 0x71002400
          #0  jdk.internal.vm.Continuation.run(Continuation.java:251)
          #1  java.util.concurrent.ForkJoinPool.runWorker(ForkJoinPool.java:1977)
    "#]]
    .assert_eq(&text(&jvm, None, stack, Some(carrier)));
}

#[test]
fn a_crash_shows_native_frames_among_the_java_frames() {
    let mut jvm = SyntheticJvm::default();
    let frames = ["shop.Codec.decode:native", "shop.Codec.read:31", RUN];
    jvm.virtual_thread(31, "decoder", State::Runnable, &frames);
    jvm.mount(0, 21);
    let with_source = NativeFrame {
        file: Some("codec.c".into()),
        line: Some(88),
        inlined: true,
        ..native_frame("next_byte", "libcodec.so")
    };
    let nameless = NativeFrame {
        symbol: None,
        found: Found::ReturnAddress,
        ..native_frame("", "libcodec.so")
    };
    let stub = NativeFrame {
        module: None,
        ..native_frame("call_stub", "")
    };
    let (abort, faulty) = (native_frame("abort", "libc.so.6"), jvm.crash(0).frame);
    let native = [abort, with_source, faulty, nameless].map(|it| row(RowFrame::Native(it)));
    let mut stack = stack_of(&jvm, &jvm.threads[0]);
    stack.rows.splice(..0, native);
    stack.rows[1].signal = Some(Some(SEGMENTATION_FAULT));
    stack.rows[4].after_gap = true;
    stack.rows.push(row(RowFrame::Native(stub)));
    expect![[r#"
        The JVM crashed with SIGSEGV at address 0x10
          in inflate_block+0x40 in libcodec.so
          under shop.Codec.decode(Native Method)
          on virtual thread #31 "decoder", carrier #21 "ForkJoinPool-1-worker-21", OS thread 4021  cstack --native 0x71001f00

        virtual thread #31 "decoder" RUNNABLE at 0x71001f00, OS thread 4021
          mounted on #21 "ForkJoinPool-1-worker-21"  cstack 0x71001500
          #0  abort+0x40 in libc.so.6  [native]
          <signal handler called: SIGSEGV>
          #1  next_byte (codec.c:88) in libcodec.so  [native, inlined]
          #2  inflate_block+0x40 in libcodec.so  [native]
          #3  libcodec.so+0x40  [native, found by return address]
          ... native frames are missing here
          #4  shop.Codec.decode(Native Method)
          #5  shop.Codec.read(Codec.java:31)
          #6  java.lang.VirtualThread.run(VirtualThread.java:456)
          #7  generated code at 0x7f0000001040 (call_stub)  [native]
    "#]].assert_eq(&text(&jvm, Some(jvm.crash(0)), stack, None));
}

#[test]
fn a_long_recursion_is_folded_and_a_broken_end_is_explained() {
    let mut jvm = SyntheticJvm::default();
    let frames = ["shop.Tree.visit:10", "shop.Tree.children:22"].repeat(100);
    jvm.virtual_thread(31, "", State::Runnable, &frames);
    jvm.cut_stack(
        0,
        "cannot read the stack chunk at 0x73000000: it is not in the core",
    );
    let stack = stack_of(&jvm, &jvm.threads[0]);
    expect![[r#"
        virtual thread #31 RUNNABLE at 0x71001f00
          #0    shop.Tree.visit(Tree.java:10)
          #1    shop.Tree.children(Tree.java:22)
                ... and 198 more frames in the same 2 places; --all shows them
          incomplete: cannot read the stack chunk at 0x73000000: it is not in the core
    "#]]
    .assert_eq(&text(&jvm, None, stack, None));
}

#[test]
fn a_continuation_is_not_called_a_thread() {
    let jvm = SyntheticJvm::default();
    let rows = jvm.continuation(0x7400_0100, State::Waiting, &["shop.Rows.next:44"]);
    let mut stack = stack_of(&jvm, &rows);
    stack.parent = Some(object(0x7400_0000));
    expect![[r#"
        continuation SUSPENDED at 0x74000100
          inside another continuation  cstack 0x74000000
          #0  shop.Rows.next(Rows.java:44)
    "#]]
    .assert_eq(&text(&jvm, None, stack, None));
}

#[test]
fn an_os_thread_without_frames_says_so() {
    let jvm = SyntheticJvm::default();
    let stack = stack_of(&jvm, &Thread::of_os(4009, "GC Thread#0"));
    expect![[r#"
        OS thread 4009 GC Thread#0
          no frames
    "#]]
    .assert_eq(&text(&jvm, None, stack, None));
}
