//! `vthreads check` and `vthreads search`.

use expect_test::expect;
use jweft_model::{SlotKind, Thread};
use jweft_session::{
    Checked, Content, Match, MatchedFrame, Problem, ProblemKind, Relation, Searched,
};
use jweft_target::Address;

use super::synthetic::{DECODER, brief, server, slot};
use super::terminal::printed;
use crate::vthreads::{check, search};

const SOUGHT: Address = Address(0x7700_0000);

fn checked() -> Checked {
    Checked {
        threads: 1200,
        frames: 15_400,
        references: 31_007,
        ..Checked::default()
    }
}

#[test]
fn a_clean_check_says_how_much_it_covered() {
    expect![[r#"
        No problems in 1,200 threads, 15,400 frames and 31,007 references.
    "#]]
    .assert_eq(&printed(|out| check::print(&checked(), out)));
}

#[test]
fn each_problem_is_shown_under_its_thread() {
    let problems = [
        (ProblemKind::Links, "its carrier carries another thread"),
        (ProblemKind::Reference, "local 2 of frame #1 is no object"),
    ];
    let problems = problems.into_iter().zip(server().threads.split_off(1));
    let checked = Checked {
        problems: Vec::from_iter(problems.map(|((kind, text), thread)| Problem {
            kind,
            thread,
            explanation: text.into(),
        })),
        found: 3,
        unchecked: 1,
        ..checked()
    };
    expect![[r#"
        3 problems in 1,200 threads, 15,400 frames and 31,007 references.
        1 running thread could not be checked at this instant.

        #31 "request-31"  cstack 0x71001f00
            links: its carrier carries another thread

        #32 "request-32"  cstack 0x71002000
            reference: local 2 of frame #1 is no object

        1 more problem not shown: --all shows every one.
    "#]]
    .assert_eq(&printed(|out| check::print(&checked, out)));
}

fn nothing_found() -> Searched {
    Searched {
        stacks: Default::default(),
        threads: 10,
        matches: Vec::new(),
        found: 0,
        no_object: None,
    }
}

#[test]
fn each_match_says_how_the_thread_stands_to_the_address() {
    let jvm = server();
    let found = |relation, thread: &Thread, frame| Match {
        relation,
        thread: thread.clone(),
        frame,
    };
    let frame = |depth, text, slot| {
        let id = jvm.frame(text);
        Some(MatchedFrame { depth, id, slot })
    };
    let order = Content::Object(brief(SOUGHT.0, "shop.Order"));
    let local = slot(SlotKind::Local, 1, "shop.Order order", order);
    let holder = frame(2, "shop.Server.serve:21", Some(local));
    let lambda = frame(3, "shop.Server$$Lambda.run:-1 hidden", None);
    let searched = Searched {
        stacks: jvm.stacks.clone(),
        matches: vec![
            found(Relation::Is, &jvm.threads[DECODER], None),
            found(Relation::Refers, &jvm.threads[1], holder),
            found(Relation::Contains, &jvm.threads[2], lambda),
            found(
                Relation::Contains,
                &Thread::of_os(4009, "GC Thread#0"),
                None,
            ),
        ],
        found: 6,
        ..nothing_found()
    };
    expect![[r#"
        0x77000000 stands for the thread #36 "decoder"  cstack 0x71002400
        #31 "request-31" refers to 0x77000000  cstack 0x71001f00
            #2 shop.Server.serve(Server.java:21)
                local 1: shop.Order order = 0x77000000  (at 0x730000f8)
        0x77000000 lies in the stack of #32 "request-32"  cstack 0x71002000
            #3 shop.Server$$Lambda.run(Server.java) [hidden]
        0x77000000 lies in the stack of OS thread 4009 GC Thread#0, in no Java frame

        2 more results not shown: --all shows every one.
    "#]]
    .assert_eq(&printed(|out| search::print(&searched, SOUGHT, "", out)));
}

#[test]
fn a_search_that_finds_nothing_says_what_is_at_the_address() {
    let mut searched = nothing_found();
    expect![[r#"
        No stack contains 0x77000000 or refers to it, among 10 threads.
        It is an object, which a stack may still reach through other objects.
    "#]]
    .assert_eq(&printed(|out| search::print(&searched, SOUGHT, "", out)));
    searched.no_object = Some("0x77000000 is 16 bytes into the shop.Order at 0x76fffff0".into());
    let proviso = " in what could be read";
    expect![[r#"
        No stack contains 0x77000000 or refers to it, among 10 threads in what could be read.
        0x77000000 is 16 bytes into the shop.Order at 0x76fffff0.
    "#]]
    .assert_eq(&printed(|out| {
        search::print(&searched, SOUGHT, proviso, out)
    }));
}
