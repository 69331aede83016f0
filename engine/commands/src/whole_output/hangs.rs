//! `vthreads why` and `vthreads locks`.

use std::time::Duration;

use expect_test::expect;
use jweft_model::State::{Blocked, Runnable, Terminated, TimedWaiting, Waiting};
use jweft_model::{PinReason, PoolCounts, State, Thread};
use jweft_snapshot::{
    Action, Edge, Facts, Key, Loan, Remark, Resource, ResourceKind, Snapshot, Supply, Wait,
    WaitGraph,
};

use super::synthetic::{PARK, RUN, SLEEP, SyntheticJvm, object};
use super::terminal::run;

const LOCK: &str = "java.util.concurrent.locks.ReentrantLock$NonfairSync";

/// A synthetic JVM with what its threads wait for.
#[derive(Default)]
struct Scene {
    jvm: SyntheticJvm,
    resources: Vec<Resource>,
    waits: Vec<(usize, usize)>,
}

impl Scene {
    /// Adds a virtual thread that is at `place`. Ids count up from 31.
    fn thread(&mut self, name: &str, state: State, place: &str) -> usize {
        let frames: &[_] = match state {
            Terminated => &[],
            Waiting | TimedWaiting => &[PARK, place, RUN],
            _ => &[place, RUN],
        };
        let id = 31 + self.jvm.threads.iter().filter(|it| it.is_virtual).count();
        self.jvm.virtual_thread(id as i64, name, state, frames)
    }

    /// Adds a resource. Without holders, it takes a signal.
    fn resource(
        &mut self,
        kind: ResourceKind,
        class: &str,
        holders: &[usize],
        waiters: &[usize],
    ) -> &mut Resource {
        let index = self.resources.len();
        let key = Key::Object(object(0x7600_0000 + 0x100 * index as u64));
        let mut resource = Resource::new(kind, key, class.into());
        if !holders.is_empty() {
            (resource.supply, resource.holders) = (Supply::AllHolders, holders.to_vec());
        }
        self.waits.extend(waiters.iter().map(|&it| (it, index)));
        self.resources.push(resource);
        &mut self.resources[index]
    }

    fn lock(&mut self, holders: &[usize], waiters: &[usize]) -> &mut Resource {
        let lock = self.resource(ResourceKind::Lock, LOCK, holders, waiters);
        lock.front = waiters.first().copied();
        lock
    }

    fn latch(&mut self, waiters: &[usize]) {
        let class = "java.util.concurrent.CountDownLatch$Sync";
        self.resource(ResourceKind::Latch, class, &[], waiters);
    }

    /// Adds a scheduler with a carrier for each of `mounted`, and `idle` more.
    fn scheduler(&mut self, mounted: &[usize], idle: usize, queued: &[usize]) {
        for (id, &thread) in (21..).zip(mounted) {
            self.jvm.mount(thread, id);
        }
        let class = "java.util.concurrent.ForkJoinPool";
        let carriers = self.resource(ResourceKind::Carriers, class, mounted, queued);
        carriers.supply = [Supply::AnyHolder, Supply::Free][usize::from(idle > 0)];
        carriers.pool = Some(Box::new(PoolCounts {
            parallelism: mounted.len() + idle,
            ceiling: 256,
            workers: mounted.len() + idle,
            active: mounted.len(),
            idle,
        }));
    }

    /// The snapshot, after `adjust` has changed its graph.
    fn with(&self, adjust: impl FnOnce(&mut WaitGraph)) -> Snapshot {
        let mut snapshot = self.jvm.snapshot();
        let mut graph = WaitGraph::new(snapshot.threads.clone());
        graph.resources = self.resources.clone();
        for (wait, thread) in graph.waits.iter_mut().zip(snapshot.threads.iter()) {
            if matches!(thread.state, Some(Waiting | TimedWaiting)) && thread.carries().is_none() {
                *wait = Wait::Unknown;
            }
        }
        for &(thread, resource) in &self.waits {
            graph.waits[thread] = Wait::On(Edge {
                resource,
                timed: graph.thread(thread).state == Some(TimedWaiting),
                shared: false,
            });
        }
        adjust(&mut graph);
        graph.judge_by_frames(&snapshot.stacks);
        graph.finish();
        snapshot.waits = Some(graph);
        snapshot
    }
}

impl From<&Scene> for Snapshot {
    fn from(scene: &Scene) -> Self {
        scene.with(|_| ())
    }
}

/// Two threads in a cycle through a lock and a monitor, and two behind them. The first waits in this state.
fn cycle(state: State) -> Scene {
    let mut scene = Scene::default();
    let payer = scene.thread("payer", state, "shop.Till.pay:18");
    let auditor = scene.thread("auditor", Blocked, "shop.Ledger.audit:52");
    let behind = ["clerk-1", "clerk-2"].map(|it| scene.thread(it, Blocked, "shop.Till.count:30"));
    scene.lock(&[auditor], &[payer]);
    let waiters = [auditor, behind[0], behind[1]];
    scene.resource(ResourceKind::Monitor, "shop.Till", &[payer], &waiters);
    scene
}

/// One thread runs with a lock that three want, and two wait for a latch.
fn busy() -> Scene {
    let mut scene = Scene::default();
    let owner = scene.thread("writer", Runnable, "shop.Ledger.write:64");
    let mut waiters = ["a", "b", "c"].map(|it| scene.thread(it, Waiting, "shop.Ledger.read:20"));
    waiters.reverse();
    scene.lock(&[owner], &waiters);
    let waiters = ["d", "e"].map(|it| scene.thread(it, Waiting, "shop.Main.awaitStart:33"));
    scene.latch(&waiters);
    scene.scheduler(&[owner], 1, &[]);
    scene
}

#[test]
fn a_deadlock_shows_its_chain_and_who_is_behind_it() {
    expect![[r#"
        Deadlock (proven): #31 "payer" and #32 "auditor" wait for one another.
          #31 "payer" waits for lock 0x76000000 (ReentrantLock), held by #32
              at shop.Till.pay(Till.java:18)
          #32 "auditor" waits for monitor 0x76000100 (shop.Till), held by #31
              at shop.Ledger.audit(Ledger.java:52)
          Stuck behind it: 2 threads, such as #33 "clerk-1" at shop.Till.count(Till.java:30)
          Usual cure: take these locks in the same order everywhere, or back off with tryLock.
        exit status 4
    "#]]
    .assert_eq(&run("vthreads why --fail-on hung", &cycle(Waiting)));
}

#[test]
fn a_cycle_that_was_not_seen_at_one_instant_is_not_proven() {
    let snapshot = cycle(Waiting).with(|graph| graph.is_instant = false);
    expect![[r#"
        Deadlock (suspected): #31 "payer" and #32 "auditor" wait for one another.
          #31 "payer" waits for lock 0x76000000 (ReentrantLock), held by #32
              at shop.Till.pay(Till.java:18)
          #32 "auditor" waits for monitor 0x76000100 (shop.Till), held by #31
              at shop.Ledger.audit(Ledger.java:52)
          Stuck behind it: 2 threads, such as #33 "clerk-1" at shop.Till.count(Till.java:30)
          Not proven: the dump took each thread at a different instant. If a later snapshot shows the same, it is real.
          Usual cure: take these locks in the same order everywhere, or back off with tryLock.
    "#]].assert_eq(&run("vthreads why", snapshot));
}

#[test]
fn a_cycle_with_a_short_time_limit_is_an_observation() {
    expect![[r#"
        Not clear: no hang is proven among 4 threads, but take a second look.

        Worth a second look: #31 "payer" and #32 "auditor" wait in a cycle, which a time limit will soon break.
          #31 "payer" waits, with a time limit, for lock 0x76000000 (ReentrantLock), held by #32
              at shop.Till.pay(Till.java:18)
          #32 "auditor" waits for monitor 0x76000100 (shop.Till), held by #31
              at shop.Ledger.audit(Ledger.java:52)
          Stuck behind it: 2 threads, such as #33 "clerk-1" at shop.Till.count(Till.java:30)

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why --fail-on hung", &cycle(TimedWaiting)));
}

#[test]
fn a_cycle_with_a_long_time_limit_is_a_finding() {
    let snapshot = cycle(TimedWaiting).with(|graph| {
        graph.long_waits.insert(0, Duration::from_secs(3 * 3600));
    });
    expect![[r#"
        Deadlock (suspected): #31 "payer" and #32 "auditor" wait for one another.
          #31 "payer" waits, with a time limit of about 11,000 s, for lock 0x76000000 (ReentrantLock), held by #32
              at shop.Till.pay(Till.java:18)
          #32 "auditor" waits for monitor 0x76000100 (shop.Till), held by #31
              at shop.Ledger.audit(Ledger.java:52)
          Stuck behind it: 2 threads, such as #33 "clerk-1" at shop.Till.count(Till.java:30)
          Not proven: a time limit will break the cycle in the end. If a later snapshot shows the same, it is real.
          Usual cure: take these locks in the same order everywhere, or give tryLock a short time limit.
    "#]].assert_eq(&run("vthreads why", snapshot));
}

#[test]
fn a_cycle_through_the_applications_own_synchronizer_is_an_observation() {
    let mut scene = cycle(Waiting);
    let gate = &mut scene.resources[0];
    (gate.class, gate.supply) = ("shop.Gate$Sync".into(), Supply::NominalHolder);
    expect![[r#"
        Not clear: no hang is proven among 4 threads, but take a second look.

        Worth a second look: the wait of #31 "payer" and #32 "auditor" forms a cycle through a class of the application's own, which another thread may release. If a later snapshot shows the same, it may be a deadlock.
          #31 "payer" waits for lock 0x76000000 (shop.Gate$Sync), held by #32
              at shop.Till.pay(Till.java:18)
          #32 "auditor" waits for monitor 0x76000100 (shop.Till), held by #31
              at shop.Ledger.audit(Ledger.java:52)
          Stuck behind it: 2 threads, such as #33 "clerk-1" at shop.Till.count(Till.java:30)

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &scene));
}

#[test]
fn filters_that_hide_a_finding_say_so() {
    let mut scene = cycle(Waiting);
    scene.thread("bystander", Waiting, "shop.Feed.read:8");
    expect![[r#"
        No hang involves the threads that match.

        Not understood: nothing shows who would wake 1 waiting thread.
          #35 "bystander" is parked, on no object
              at shop.Feed.read(Feed.java:8)
        stderr: note: the filters leave out 1 finding
    "#]]
    .assert_eq(&run("vthreads why --name bystander", &scene));
}

#[test]
fn starvation_names_the_pinned_threads_and_the_one_without_a_carrier() {
    let mut scene = Scene::default();
    let pinned = ["a", "b"].map(|it| scene.thread(it, Waiting, "shop.Log.append:41"));
    let owner = scene.thread("owner", Runnable, "shop.Log.flush:60");
    let other = scene.thread("other", Runnable, "shop.Feed.read:8");
    scene.lock(&[owner], &pinned);
    scene.scheduler(&pinned, 0, &[owner, other]);
    for thread in pinned {
        scene.jvm.pin(thread, PinReason::Monitor, 1);
    }
    expect![[r#"
        Starvation (proven): every carrier is pinned, waiting for #33 "owner", which needs a carrier.
          #31 "a" and #32 "b" wait for lock 0x76000000 (ReentrantLock), held by #33
              at shop.Log.append(Log.java:41)
              pinned by a monitor in shop.Log.append(Log.java:41)
              on "ForkJoinPool-1-worker-21" and "ForkJoinPool-1-worker-22"
          #33 "owner" is ready to run, and has no carrier
              at shop.Log.flush(Log.java:60)
          Scheduler: 2 carriers (2 pinned, 0 idle), 2 threads queued; parallelism 2, ceiling 256
          Stuck behind it: 1 thread, #34 "other" at shop.Feed.read(Feed.java:8)
          Usual cure: replace the synchronized that pins with a ReentrantLock, or run on JDK 24 or later, where monitors don't pin.
    "#]].assert_eq(&run("vthreads why", &scene));
}

#[test]
fn carriers_that_are_all_blocked_for_a_while_are_an_observation() {
    let mut scene = Scene::default();
    let frames = [SLEEP, "shop.Codec.decode:native", RUN];
    let pinned = scene
        .jvm
        .virtual_thread(31, "decoder", TimedWaiting, &frames);
    let queued = scene.thread("mailer", Runnable, "shop.Mailer.send:15");
    scene.scheduler(&[pinned], 0, &[queued]);
    scene.jvm.pin(pinned, PinReason::NativeCall, 1);
    expect![[r#"
        Not clear: no hang is proven among 3 threads, but take a second look.

        Worth a second look: every carrier is blocked, with 1 thread queued. If a later snapshot shows the same, it is starvation.
          #31 "decoder" sleeps
              at shop.Codec.decode(Native Method)
              pinned by a native call in shop.Codec.decode(Native Method)
              on "ForkJoinPool-1-worker-21"
          Stuck behind it: 1 thread, #32 "mailer" at shop.Mailer.send(Mailer.java:15)

          Scheduler: 1 carrier (1 pinned, 0 idle), 1 thread queued; parallelism 1, ceiling 256
          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &scene));
}

/// A thread waits for a lock whose owner has ended.
fn abandoned() -> Scene {
    let mut scene = Scene::default();
    let owner = scene.thread("importer", Terminated, "");
    let waiter = scene.thread("reader", Waiting, "shop.Ledger.read:20");
    scene.lock(&[owner], &[waiter]);
    scene
}

#[test]
fn a_lock_whose_owner_has_ended_is_abandoned() {
    expect![[r#"
        Abandoned lock (proven): #31 "importer" ended without releasing lock 0x76000000 (ReentrantLock).
          Stuck behind it: 1 thread, #32 "reader" at shop.Ledger.read(Ledger.java:20)
          Usual cure: unlock in a finally block, on every path that locks.
    "#]].assert_eq(&run("vthreads why", &abandoned()));
}

#[test]
fn a_lock_whose_owner_is_back_in_its_pool_is_probably_abandoned() {
    let mut scene = Scene::default();
    let frames = [PARK, "java.util.concurrent.ThreadPoolExecutor.getTask:1016"];
    let worker = (scene.jvm).platform_thread(24, "pool-1-thread-1", Waiting, &frames);
    let waiter = scene.thread("reader", Waiting, "shop.Ledger.read:20");
    scene.lock(&[worker], &[waiter]);
    expect![[r#"
        Abandoned lock (suspected): #24 "pool-1-thread-1" went back to its pool without releasing lock 0x76000000 (ReentrantLock).
          Stuck behind it: 1 thread, #31 "reader" at shop.Ledger.read(Ledger.java:20)
          Not proven: a later task on the same worker may release it. If a later snapshot shows the same, it is real.
          Usual cure: unlock in a finally block, on every path that locks.
    "#]].assert_eq(&run("vthreads why", &scene));
}

#[test]
fn the_applications_own_synchronizer_whose_owner_has_ended_is_an_observation() {
    let mut scene = abandoned();
    let gate = &mut scene.resources[0];
    (gate.class, gate.supply) = ("shop.Gate$Sync".into(), Supply::NominalHolder);
    expect![[r#"
        Not clear: no hang is proven among 1 thread, but take a second look.

        Worth a second look: #32 "reader" waits for lock 0x76000000 (shop.Gate$Sync), whose holder may have left it for good. If a later snapshot shows the same, it may be abandoned.
          #32 "reader" waits for lock 0x76000000 (shop.Gate$Sync), held by #31
              at shop.Ledger.read(Ledger.java:20)

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &scene));
}

/// Two threads sleep in the queue of a free lock.
fn free_lock(supply: Supply) -> Scene {
    let mut scene = Scene::default();
    let waiters = ["a", "b"].map(|it| scene.thread(it, Waiting, "shop.Ledger.read:20"));
    scene.lock(&[], &waiters).supply = supply;
    scene
}

#[test]
fn a_free_lock_whose_queue_sleeps_has_lost_a_wakeup() {
    expect![[r#"
        Lost wake-up (suspected): #31 "a" sleeps on although lock 0x76000000 (ReentrantLock) is free, and nobody is about to wake it.
          #31 "a" waits for lock 0x76000000 (ReentrantLock), which is free
              at shop.Ledger.read(Ledger.java:20)
          Stuck behind it: 1 thread, #32 "b" at shop.Ledger.read(Ledger.java:20)
          Not proven: the next release of the lock would wake it. If a later snapshot shows the same, it is real.
          Usual cure: look for a tryRelease that frees the lock but returns false, or for an error thrown inside unlock().
    "#]].assert_eq(&run("vthreads why", &free_lock(Supply::Forgotten)));
}

#[test]
fn a_wakeup_that_may_be_on_its_way_is_an_observation() {
    expect![[r#"
        Not clear: no hang is proven among 2 threads, but take a second look.

        Worth a second look: #31 "a" sleeps although its lock is free. If a later snapshot shows the same, it is a lost wake-up.
          #31 "a" waits for lock 0x76000000 (ReentrantLock), which is free
              at shop.Ledger.read(Ledger.java:20)

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &free_lock(Supply::Free)));
}

#[test]
fn a_stopped_process_is_a_finding() {
    let snapshot = busy().with(|graph| graph.process_stopped = true);
    expect![[r#"
        Stopped (proven): a signal such as SIGSTOP has stopped the process, so no thread runs.
          Stuck behind it: 7 threads, such as #21 "ForkJoinPool-1-worker-21" at jdk.internal.vm.Continuation.run(Continuation.java:251)
          Usual cure: continue it with kill -CONT, or with fg in its shell.
    "#]].assert_eq(&run("vthreads why", snapshot));
}

#[test]
fn a_suspended_thread_is_a_finding() {
    let snapshot = busy().with(|graph| graph.suspended.extend([0]));
    expect![[r#"
        Suspended (proven): a debugger or another agent has suspended #31 "writer".
          #31 "writer" is suspended
              at shop.Ledger.write(Ledger.java:64)
              on "ForkJoinPool-1-worker-21"
          Stuck behind it: 3 threads, such as #32 "a" at shop.Ledger.read(Ledger.java:20)
          Usual cure: resume in the Java debugger, or disconnect it. A JVM started with suspend=y waits until one attaches.

        Not understood: nothing shows who would wake 2 waiting threads.
          2 threads, such as #35 "d", wait for latch 0x76000100 (CountDownLatch)
              at shop.Main.awaitStart(Main.java:33)
    "#]].assert_eq(&run("vthreads why", snapshot));
}

#[test]
fn the_all_clear_gives_the_scheduler_and_the_busiest_lock() {
    expect![[r#"
        Held up: 3 threads wait for lock 0x76000000 (ReentrantLock); its holder #31 "writer" is RUNNABLE.
          #31 "writer" is RUNNABLE
              at shop.Ledger.write(Ledger.java:64)
              on "ForkJoinPool-1-worker-21"
          Stuck behind it: 3 threads, such as #32 "a" at shop.Ledger.read(Ledger.java:20)
          Usual cure: do that work outside the lock. If a later look shows the same thread there, it is stuck.

        Not understood: nothing shows who would wake 2 waiting threads.
          2 threads, such as #35 "d", wait for latch 0x76000100 (CountDownLatch)
              at shop.Main.awaitStart(Main.java:33)

          Running: 1 at shop.Ledger.write(Ledger.java:64)
          Scheduler: 2 carriers (0 pinned, 1 idle), 0 threads queued; parallelism 2, ceiling 256
          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]]
    .assert_eq(&run("vthreads why --fail-on hung", &busy()));
}

#[test]
fn there_is_no_plain_all_clear_if_something_was_not_read() {
    let snapshot = Snapshot::from(&busy());
    (snapshot.warnings).gap("a thread's wait is missing: its object is not in the core");
    expect![[r#"
        Held up: 3 threads wait for lock 0x76000000 (ReentrantLock); its holder #31 "writer" is RUNNABLE.
          #31 "writer" is RUNNABLE
              at shop.Ledger.write(Ledger.java:64)
              on "ForkJoinPool-1-worker-21"
          Stuck behind it: 3 threads, such as #32 "a" at shop.Ledger.read(Ledger.java:20)
          Usual cure: do that work outside the lock. If a later look shows the same thread there, it is stuck.

        Not understood: nothing shows who would wake 2 waiting threads.
          2 threads, such as #35 "d", wait for latch 0x76000100 (CountDownLatch)
              at shop.Main.awaitStart(Main.java:33)

          Running: 1 at shop.Ledger.write(Ledger.java:64)
          Scheduler: 2 carriers (0 pinned, 1 idle), 0 threads queued; parallelism 2, ceiling 256
          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
        stderr: warning: a thread's wait is missing: its object is not in the core
        exit status 3
    "#]].assert_eq(&run("vthreads why", snapshot));
}

#[test]
fn locks_puts_the_front_of_each_queue_first() {
    expect![[r#"
        Contended locks: 1, with 3 waiters
          3 waiters for lock 0x76000000 (ReentrantLock), held by #31
              #31 "writer" is RUNNABLE at shop.Ledger.write(Ledger.java:64)
              #34 "c" waits at shop.Ledger.read(Ledger.java:20)
              also waiting: #32 and #33
        Other waits: 1, with 2 waiters
          2 waiters for latch 0x76000100 (CountDownLatch)
              #35 "d" waits at shop.Main.awaitStart(Main.java:33)
              also waiting: #36
    "#]]
    .assert_eq(&run("vthreads locks", &busy()));
}

#[test]
fn locks_puts_the_most_contended_first() {
    expect![[r#"
        Contended locks: 2, with 4 waiters
          3 waiters for monitor 0x76000100 (shop.Till), held by #31
              #31 "payer" waits for lock 0x76000000 (ReentrantLock), held by #32, at shop.Till.pay(Till.java:18)
              #32 "auditor" waits at shop.Ledger.audit(Ledger.java:52)
              also waiting: #33 and #34
        1 more not shown; --all shows them.
    "#]].assert_eq(&run("vthreads locks --limit 1", &cycle(Waiting)));
}

#[test]
fn locks_says_when_there_are_none() {
    expect![[r#"
        No thread waits for a lock.
    "#]]
    .assert_eq(&run("vthreads locks", &Scene::default()));
    expect![[r#"
        No matching thread waits for a lock.
    "#]]
    .assert_eq(&run("vthreads locks --name nobody", &busy()));
}

/// Three requests wait for a pool, whose two borrowers wait for the database.
fn exhausted_pool() -> Scene {
    let mut scene = Scene::default();
    let borrowers =
        ["report", "invoice"].map(|it| scene.thread(it, Waiting, "shop.Orders.query:30"));
    let requests = ["a", "b", "c"].map(|it| scene.thread(it, TimedWaiting, "shop.Orders.open:12"));
    let pool = scene.resource(ResourceKind::Pool, "shop.Pool", &borrowers, &requests);
    pool.supply = Supply::AnyHolder;
    *pool.facts_mut() = Facts {
        name: Some("orders\u{1b}-db".into()),
        capacity: Some(3),
        in_use: Some(3),
        unheld: Some(1),
        loans: vec![Loan {
            thread: borrowers[0],
            sql: Some("select *\nfrom orders".into()),
        }],
        ..Facts::default()
    };
    let socket = scene.resource(ResourceKind::Socket, "", &[], &borrowers);
    (socket.key, socket.supply) = (Key::Unnamed, Supply::Outside);
    *socket.facts_mut() = Facts {
        peer: Some("10.0.0.7:5432".into()),
        action: Some(Action::Read),
        ..Facts::default()
    };
    scene
}

#[test]
fn a_full_pool_is_a_bottleneck_with_its_borrowers_and_their_peer() {
    expect![[r#"
        Held up: 3 threads wait for pool "orders\u001b-db" (Pool), 3 of 3 in use; its holders wait for input from 10.0.0.7:5432.
          #31 "report" and #32 "invoice" wait for input from 10.0.0.7:5432
              at shop.Orders.query(Orders.java:30)
          #31 runs "select *\nfrom orders"
          1 is in use that no thread holds: leaked, or kept for a callback.
          Stuck behind it: 3 threads, such as #33 "a" at shop.Orders.open(Orders.java:12)
          Usual cure: look at that peer, and give the call a time limit.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &exhausted_pool()));
    expect![[r#"
        No thread waits for a lock.
        Other waits: 2, with 5 waiters
          3 waiters for pool "orders\u001b-db" (Pool), 3 of 3 in use, held by #31 and #32
              #31 "report" waits for input from 10.0.0.7:5432, at shop.Orders.query(Orders.java:30)
              #32 "invoice" waits for input from 10.0.0.7:5432, at shop.Orders.query(Orders.java:30)
              #31 runs "select *\nfrom orders"
              1 is in use that no thread holds: leaked, or kept for a callback.
              #33 "a" waits at shop.Orders.open(Orders.java:12)
              also waiting: #34 and #35
          2 waiters for input from 10.0.0.7:5432
              #31 "report" waits at shop.Orders.query(Orders.java:30)
              also waiting: #32
    "#]]
    .assert_eq(&run("vthreads locks", &exhausted_pool()));
}

#[test]
fn a_native_mutex_names_the_os_thread_that_ended_with_it() {
    let mut scene = Scene::default();
    let waiter = scene.thread("reader", Waiting, "shop.Ledger.read:20");
    scene.resource(ResourceKind::NativeMutex, "pthread_mutex_t", &[], &[waiter]);
    let snapshot = scene.with(|graph| {
        let owner = graph.add_thread(Thread {
            state: Some(Terminated),
            ..Thread::of_os(4250, "OS thread 4250")
        });
        let mutex = &mut graph.resources[0];
        (mutex.supply, mutex.holders) = (Supply::AllHolders, vec![owner]);
    });
    expect![[r#"
        Abandoned lock (proven): the owner, OS thread 4250, ended without releasing pthread mutex 0x76000000.
          Stuck behind it: 1 thread, #31 "reader" at shop.Ledger.read(Ledger.java:20)
          Usual cure: unlock it on every path of the native code that locks it.
    "#]].assert_eq(&run("vthreads why", snapshot));
}

/// A thread waits for a lock whose holder waits for something outside the JVM.
fn holder_awaits(kind: ResourceKind, facts: Facts) -> Scene {
    let mut scene = Scene::default();
    let holder = scene.thread("importer", Waiting, "shop.Ledger.load:12");
    let waiter = scene.thread("reader", Waiting, "shop.Ledger.read:20");
    scene.lock(&[holder], &[waiter]);
    let outside = scene.resource(kind, "", &[], &[holder]);
    (outside.key, outside.supply) = (Key::Unnamed, Supply::Outside);
    *outside.facts_mut() = facts;
    scene
}

#[test]
fn a_child_whose_output_is_unread_may_be_blocked_or_only_slow() {
    let facts = Facts {
        name: Some("4250".into()),
        remark: Some(Remark::OutputUnread),
        ..Facts::default()
    };
    expect![[r#"
        Held up: 1 thread waits for lock 0x76000000 (ReentrantLock); its holder #31 "importer" waits for the end of child process 4250, whose output nobody reads.
          #31 "importer" waits for the end of child process 4250, whose output nobody reads
              at shop.Ledger.load(Ledger.java:12)
          Stuck behind it: 1 thread, #32 "reader" at shop.Ledger.read(Ledger.java:20)
          Usual cure: if the child has filled its pipe, it is blocked: read or redirect its output before waitFor. If it is only slow, look at that process, and give waitFor a time limit.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run(
        "vthreads why",
        &holder_awaits(ResourceKind::Process, facts),
    ));
}

#[test]
fn a_reader_of_standard_input_needs_input() {
    let facts = Facts {
        name: Some("standard input".into()),
        action: Some(Action::Read),
        ..Facts::default()
    };
    expect![[r#"
        Held up: 1 thread waits for lock 0x76000000 (ReentrantLock); its holder #31 "importer" waits for input from standard input.
          #31 "importer" waits for input from standard input
              at shop.Ledger.load(Ledger.java:12)
          Stuck behind it: 1 thread, #32 "reader" at shop.Ledger.read(Ledger.java:20)
          Usual cure: give the process its input, and don't read standard input while holding what others need.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run(
        "vthreads why",
        &holder_awaits(ResourceKind::File, facts),
    ));
}

#[test]
fn a_full_queue_needs_a_consumer() {
    let mut scene = Scene::default();
    let producers = ["a", "b", "c"].map(|it| scene.thread(it, Waiting, "shop.Journal.add:9"));
    let class = "java.util.concurrent.ArrayBlockingQueue";
    *scene
        .resource(ResourceKind::Queue, class, &[], &producers)
        .facts_mut() = Facts {
        action: Some(Action::Put),
        capacity: Some(4),
        queued: Some(4),
        remark: Some(Remark::NoUser),
        ..Facts::default()
    };
    expect![[r#"
        Held up: 3 threads wait for room in queue 0x76000000 (ArrayBlockingQueue), with 4 of 4 elements, of which no consumer was found.
          Stuck behind it: 3 threads, such as #31 "a" at shop.Journal.add(Journal.java:9)
          Usual cure: find what should take from it, and why that has stopped or fallen behind. Have producers offer with a time limit.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &scene));
}

#[test]
fn the_cure_for_a_semaphore_speaks_of_no_lock() {
    let mut scene = Scene::default();
    let holder = scene.thread("upload", Runnable, "shop.Uploads.send:31");
    let waiter = scene.thread("next", Waiting, "shop.Uploads.send:29");
    let class = "java.util.concurrent.Semaphore$NonfairSync";
    scene
        .resource(ResourceKind::Semaphore, class, &[holder], &[waiter])
        .supply = Supply::LikelyHolder;
    expect![[r#"
        Held up: 1 thread waits for semaphore 0x76000000 (Semaphore); its holder #31 "upload" is RUNNABLE.
          #31 "upload" is RUNNABLE
              at shop.Uploads.send(Uploads.java:31)
          Stuck behind it: 1 thread, #32 "next" at shop.Uploads.send(Uploads.java:29)
          Usual cure: make that work faster, or allow more of it at once. If a later look shows the same threads there, they are stuck.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", &scene));
}

#[test]
fn busy_workers_whose_tasks_wait_for_work_are_not_called_idle() {
    let mut scene = Scene::default();
    let workers = ["a", "b"].map(|it| scene.thread(it, Waiting, "shop.Mailer.drain:17"));
    let class = "java.util.concurrent.ThreadPoolExecutor";
    let pool = scene.resource(ResourceKind::Executor, class, &workers, &[]);
    pool.supply = Supply::AnyHolder;
    *pool.facts_mut() = Facts {
        capacity: Some(2),
        in_use: Some(2),
        queued: Some(498),
        ..Facts::default()
    };
    let snapshot = scene.with(|graph| {
        workers
            .iter()
            .for_each(|&it| graph.waits[it] = Wait::Idle(None))
    });
    expect![[r#"
        Held up: tasks wait for executor 0x76000000 (ThreadPoolExecutor), 2 of 2 workers busy, 498 tasks queued; its workers wait inside their tasks for more work.
          #31 "a" and #32 "b" wait inside their tasks for more work
              at shop.Mailer.drain(Mailer.java:17)
          Usual cure: a task that loops for more work keeps its worker: look at what should feed it, and give such loops threads of their own.

          `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are.
    "#]].assert_eq(&run("vthreads why", snapshot));
}
