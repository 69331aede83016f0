//! The formats of `vthreads export` that are text.

use expect_test::expect;
use jweft_model::State;
use jweft_snapshot::{
    Container, ContainerKind, Containers, Identity, RareLocks, Snapshot, ThreadLocks,
};

use super::synthetic::{PARK, RUN, SyntheticJvm, server};
use super::terminal::run;

/// In an executor, one thread holds a monitor and parks on a lock of `main`'s. Another waits for the monitor.
fn with_locks(release: u32) -> Snapshot {
    let mut jvm = SyntheticJvm::default();
    jvm.platform_thread(3, "main", State::Runnable, &["shop.Main.main:12"]);
    jvm.virtual_thread(
        31,
        "payer",
        State::Waiting,
        &[PARK, "shop.Till.pay:18", RUN],
    );
    jvm.virtual_thread(32, "", State::Blocked, &["shop.Till.count:30", RUN]);
    let identity = |class: &str, hash| {
        let class = class.to_owned().into();
        Some(Identity { class, hash })
    };
    let payer = ThreadLocks {
        park_blocker: identity("java.util.concurrent.locks.ReentrantLock$FairSync", 0x1b6d),
        rest: RareLocks {
            park_blocker_owner: Some(3),
            owned: vec![(1, identity("shop.Till", 0x4554))],
            ..RareLocks::default()
        }
        .boxed(),
    };
    let blocked = ThreadLocks {
        rest: RareLocks {
            blocked_on: identity("shop.Till", 0x4554),
            ..RareLocks::default()
        }
        .boxed(),
        ..ThreadLocks::default()
    };
    let executor = Container {
        kind: ContainerKind::Executor,
        identity: "java.util.concurrent.ThreadPerTaskExecutor@74a1".into(),
        parent: Some(0),
        ..Container::root()
    };
    let mut snapshot = jvm.snapshot();
    snapshot.source.release = Some(release);
    snapshot.source.version = Some(format!("{release}.0.1+8"));
    snapshot.locks = Some(vec![ThreadLocks::default(), payer, blocked]);
    snapshot.containers = Some(Containers {
        all: vec![Container::root(), executor],
        of_thread: vec![0, 1, 1],
    });
    snapshot
}

#[test]
fn json_of_jdk_21_has_names_and_frames_alone() {
    expect![[r#"
        {
          "threadDump": {
            "processId": "4000",
            "time": "2026-01-01T00:00:00.000000000Z",
            "runtimeVersion": "21.0.1+8",
            "threadContainers": [
              {
                "container": "<root>",
                "parent": null,
                "owner": null,
                "threads": [
                  {
                    "tid": "3",
                    "name": "main",
                    "stack": [
                      "shop.Main.main(Main.java:12)"
                    ]
                  }
                ],
                "threadCount": "1"
              },
              {
                "container": "java.util.concurrent.ThreadPerTaskExecutor@74a1",
                "parent": "<root>",
                "owner": null,
                "threads": [
                  {
                    "tid": "31",
                    "name": "payer",
                    "parkBlocker": {
                      "object": "java.util.concurrent.locks.ReentrantLock$FairSync@1b6d",
                      "owner": "3"
                    },
                    "stack": [
                      "java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)",
                      "shop.Till.pay(Till.java:18)",
                      "java.lang.VirtualThread.run(VirtualThread.java:456)"
                    ],
                    "monitorsOwned": [
                      {
                        "depth": 1,
                        "locks": ["shop.Till@4554"]
                      }
                    ]
                  },
                  {
                    "tid": "32",
                    "name": "",
                    "blockedOn": "shop.Till@4554",
                    "stack": [
                      "shop.Till.count(Till.java:30)",
                      "java.lang.VirtualThread.run(VirtualThread.java:456)"
                    ]
                  }
                ],
                "threadCount": "2"
              }
            ]
          }
        }
    "#]]
    .assert_eq(&run("vthreads export --format json", with_locks(21)));
}

#[test]
fn json_of_jdk_27_has_numbers_locks_and_owners() {
    expect![[r#"
        {
          "threadDump": {
            "formatVersion": 2,
            "processId": 4000,
            "time": "2026-01-01T00:00:00.000000000Z",
            "runtimeVersion": "27.0.1+8",
            "threadContainers": [
              {
                "container": "<root>",
                "parent": null,
                "owner": null,
                "threads": [
                  {
                    "tid": 3,
                    "time": "2026-01-01T00:00:00.000000000Z",
                    "name": "main",
                    "state": "RUNNABLE",
                    "stack": [
                      "shop.Main.main(Main.java:12)"
                    ]
                  }
                ],
                "threadCount": 1
              },
              {
                "container": "java.util.concurrent.ThreadPerTaskExecutor@74a1",
                "parent": "<root>",
                "owner": null,
                "threads": [
                  {
                    "tid": 31,
                    "time": "2026-01-01T00:00:00.000000000Z",
                    "virtual": true,
                    "name": "payer",
                    "state": "WAITING",
                    "parkBlocker": {
                      "object": "java.util.concurrent.locks.ReentrantLock$FairSync@1b6d",
                      "owner": 3
                    },
                    "stack": [
                      "java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)",
                      "shop.Till.pay(Till.java:18)",
                      "java.lang.VirtualThread.run(VirtualThread.java:456)"
                    ],
                    "monitorsOwned": [
                      {
                        "depth": 1,
                        "locks": ["shop.Till@4554"]
                      }
                    ]
                  },
                  {
                    "tid": 32,
                    "time": "2026-01-01T00:00:00.000000000Z",
                    "virtual": true,
                    "name": "",
                    "state": "BLOCKED",
                    "blockedOn": "shop.Till@4554",
                    "stack": [
                      "shop.Till.count(Till.java:30)",
                      "java.lang.VirtualThread.run(VirtualThread.java:456)"
                    ]
                  }
                ],
                "threadCount": 2
              }
            ]
          }
        }
    "#]]
    .assert_eq(&run("vthreads export --format json", with_locks(27)));
}

#[test]
fn text_of_jdk_21_has_names_and_frames_alone() {
    expect![[r#"
        4000
        2026-01-01T00:00:00.000000000Z
        21.0.1+8

        #3 "main"
              shop.Main.main(Main.java:12)

        #31 "payer" virtual
              java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            - parking to wait for <java.util.concurrent.locks.ReentrantLock$FairSync@1b6d>, owner #3
              shop.Till.pay(Till.java:18)
            - locked <shop.Till@4554>
              java.lang.VirtualThread.run(VirtualThread.java:456)

        #32 "" virtual
              shop.Till.count(Till.java:30)
            - waiting to lock <shop.Till@4554>
              java.lang.VirtualThread.run(VirtualThread.java:456)

    "#]]
    .assert_eq(&run("vthreads export --format text", with_locks(21)));
}

#[test]
fn text_of_jdk_25_has_states_and_locks() {
    expect![[r#"
        4000
        2026-01-01T00:00:00.000000000Z
        25.0.1+8

        #3 "main" RUNNABLE 2026-01-01T00:00:00.000000000Z
            at shop.Main.main(Main.java:12)

        #31 "payer" virtual WAITING 2026-01-01T00:00:00.000000000Z
            at java.util.concurrent.locks.LockSupport.park(LockSupport.java:221)
            - parking to wait for <java.util.concurrent.locks.ReentrantLock$FairSync@1b6d>, owner #3
            at shop.Till.pay(Till.java:18)
            - locked <shop.Till@4554>
            at java.lang.VirtualThread.run(VirtualThread.java:456)

        #32 "" virtual BLOCKED 2026-01-01T00:00:00.000000000Z
            at shop.Till.count(Till.java:30)
            - waiting to lock <shop.Till@4554>
            at java.lang.VirtualThread.run(VirtualThread.java:456)

    "#]]
    .assert_eq(&run("vthreads export --format text", with_locks(25)));
}

#[test]
fn folded_stacks_count_threads_or_bytes() {
    expect![[r#"
        java.lang.VirtualThread.run;shop.Cache.expire;java.lang.Thread.sleep 1
        java.lang.VirtualThread.run;shop.Codec.decode;shop.Codec.refill;java.util.concurrent.locks.LockSupport.park 1
        java.lang.VirtualThread.run;shop.Mailer.send;java.lang.Thread.yield 1
        java.lang.VirtualThread.run;shop.Report.sum 1
        java.lang.VirtualThread.run;shop.Server.serve;shop.Pool.take;java.util.concurrent.locks.LockSupport.park 3
    "#]].assert_eq(&run("vthreads export --format folded", &server()));
    let by_bytes = "vthreads export --format folded --weight bytes --name request";
    expect![[r#"
        java.lang.VirtualThread.run;shop.Server.serve;shop.Pool.take;java.util.concurrent.locks.LockSupport.park 3840
    "#]].assert_eq(&run(by_bytes, &server()));
}

#[test]
fn a_binary_format_does_not_go_to_the_terminal() {
    expect![[r#"
        stderr: this format is binary; name the export's file with --output FILE
        exit status 2
    "#]]
    .assert_eq(&run("vthreads export --format pprof", &server()));
}
