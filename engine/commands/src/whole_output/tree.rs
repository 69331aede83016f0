//! `vthreads tree`.

use expect_test::expect;
use jweft_model::State;
use jweft_snapshot::{Container, ContainerKind, Containers, Snapshot};

use super::synthetic::{PARK, RUN, SyntheticJvm, object};
use super::terminal::run;

/// An executor runs two requests. Each has opened a scope, and forked two subtasks in it.
fn requests() -> Snapshot {
    let mut jvm = SyntheticJvm::default();
    let container = |kind, address, parent| Container {
        registration: None,
        kind,
        object: Some(object(address)),
        parent: Some(parent),
        ..Container::root()
    };
    let executor = container(ContainerKind::Executor, 0x7500_0000, 0);
    let (mut all, mut of_thread) = (vec![Container::root(), executor], vec![0]);
    jvm.platform_thread(3, "main", State::Waiting, &[PARK, "shop.Main.main:12"]);
    for id in [40, 50] {
        let frames = [PARK, "shop.Checkout.run:25", RUN];
        jvm.virtual_thread(id, &format!("request-{id}"), State::Waiting, &frames);
        jvm.virtual_thread(id + 1, "", State::Waiting, &[PARK, "shop.Stock.ask:7", RUN]);
        jvm.virtual_thread(id + 2, "", State::Runnable, &["shop.Price.add:19", RUN]);
        of_thread.extend([1, all.len() as u32, all.len() as u32]);
        all.push(Container {
            name: Some("checkout".into()),
            owner: Some(id),
            ..container(ContainerKind::Scope, 0x7500_0000 + 0x100 * id as u64, 1)
        });
    }
    let mut snapshot = jvm.snapshot();
    snapshot.containers = Some(Containers { all, of_thread });
    snapshot
}

#[test]
fn branches_that_are_alike_are_shown_once() {
    expect![[r#"
        root: 7 threads
          executor 0x75000000: 6 threads
            2 like #40 "request-40" WAITING at shop.Checkout.run(Checkout.java:25)
              scope "checkout" 0x75002800: 2 threads
                #41 WAITING at shop.Stock.ask(Stock.java:7)
                #42 RUNNABLE at shop.Price.add(Price.java:19)
          #3 "main" (platform) WAITING at shop.Main.main(Main.java:12)
    "#]]
    .assert_eq(&run("vthreads tree --platform", requests()));
}

#[test]
fn a_filter_keeps_the_path_to_what_matches() {
    expect![[r#"
        root: 2 threads
          executor 0x75000000: 2 threads
            #50 "request-50" WAITING at shop.Checkout.run(Checkout.java:25)
              scope "checkout" 0x75003200: 1 thread
                #52 RUNNABLE at shop.Price.add(Price.java:19)
    "#]]
    .assert_eq(&run("vthreads tree --id 52", requests()));
}

#[test]
fn branches_that_are_left_out_are_counted() {
    expect![[r#"
        root: 6 threads
          executor 0x75000000: 6 threads
        4 more not shown; --all shows them.
    "#]]
    .assert_eq(&run("vthreads tree --limit 2", requests()));
}
