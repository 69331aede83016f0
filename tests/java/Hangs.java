import static java.lang.Thread.State.BLOCKED;
import static java.lang.Thread.State.TERMINATED;
import static java.lang.Thread.State.WAITING;

import java.lang.invoke.MethodHandles;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Programs that hang, and some that only seem to. The argument names one of the public methods.
 * Threads called "bystander-N" are stuck through no fault of their own.
 */
public final class Hangs {
    private static final int CARRIERS = 2;
    private static final int CEILING = Integer.getInteger("ceiling", 6);
    private static final int BYSTANDERS = 3;
    private static final Duration AGES = Duration.ofDays(365);

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "" + CARRIERS);
        System.setProperty("jdk.virtualThreadScheduler.maxPoolSize", "" + CEILING);
        Hangs.class.getMethod(args[0]).invoke(null);
        Fixture.ready();
    }

    private static Thread virtual(String name, Fixture.Task task) {
        return Fixture.track(Thread.ofVirtual().name(name).start(Fixture.unchecked(task)));
    }

    private static Thread platform(String name, Fixture.Task task) {
        return Thread.ofPlatform().name(name).start(Fixture.unchecked(task));
    }

    private static Thread waiting(Thread thread) {
        return Fixture.await(thread, WAITING);
    }

    private static void bystanders(Fixture.Task task) {
        for (int i = 0; i < BYSTANDERS; i++) {
            virtual("bystander-" + i, task);
        }
    }

    /** Before JDK 24, a wait inside a monitor pins the carrier. */
    private static void pinWhile(Fixture.Task task) throws Exception {
        synchronized (new Object()) {
            task.run();
        }
    }

    private static void pinEveryCarrier(Fixture.Task task) {
        for (int i = 0; i < CARRIERS; i++) {
            waiting(virtual("pinner-" + i, () -> pinWhile(task)));
        }
    }

    /** JDK 21: the lock is free, and the thread woken to take it has no carrier. */
    public static void takerWithoutCarrier() {
        var lock = new ReentrantLock();
        lock.lock();
        waiting(virtual("taker", lock::lock));
        pinEveryCarrier(lock::lock);
        lock.unlock();
        bystanders(() -> {});
    }

    /** JDK 21: the same with a semaphore, which has no owner. */
    public static void permitWithoutCarrier() {
        var permits = new Semaphore(0);
        waiting(virtual("taker", permits::acquire));
        pinEveryCarrier(permits::acquire);
        permits.release(1 + CARRIERS);
        bystanders(() -> {});
    }

    /** JDK 21: the lock's owner could run, but every carrier is pinned waiting for the lock. */
    public static void ownerWithoutCarrier() {
        var lock = new ReentrantLock();
        var resume = new CountDownLatch(1);
        waiting(virtual("owner", () -> {
            lock.lock();
            resume.await();
            lock.unlock();
        }));
        pinEveryCarrier(lock::lock);
        resume.countDown();
        bystanders(() -> {});
    }

    /** JDK 21: the same a moment earlier, while the owner still sleeps. It can never get a carrier again. */
    public static void ownerAsleep() {
        var lock = new ReentrantLock();
        Fixture.await(virtual("owner", () -> locked(lock).around(() -> Thread.sleep(AGES))), Thread.State.TIMED_WAITING);
        pinEveryCarrier(lock::lock);
        bystanders(() -> {});
    }

    /** JDK 21: every carrier is pinned on a latch that a queued thread would count down. */
    public static void latchWithoutCarrier() {
        var done = new CountDownLatch(1);
        pinEveryCarrier(done::await);
        virtual("helper", done::countDown);
        bystanders(() -> {});
    }

    /** JDK 21: each Object.wait takes a carrier and adds one, until the scheduler may add no more. */
    public static void ceiling() {
        var pool = new ConnectionPool();
        for (int i = 0; i < CEILING; i++) {
            waiting(virtual("client-" + i, pool::borrow));
        }
        bystanders(pool::giveBack);
    }

    private static final class ConnectionPool {
        private int idle;

        synchronized void borrow() throws InterruptedException {
            while (idle == 0) {
                wait();
            }
            idle--;
        }

        synchronized void giveBack() {
            idle++;
            notify();
        }
    }

    private static Fixture.Task initialiser;

    private static final class Config {
        static {
            Fixture.unchecked(initialiser).run();
        }
    }

    /** Runs the task in Config's initialiser, once the other carrier is held by a thread that waits for Config. */
    private static void initialiseWithNoCarrierLeft(Fixture.Task task) {
        var proceed = new CountDownLatch(1);
        initialiser = () -> {
            proceed.await();
            task.run();
        };
        waiting(virtual("initialiser", Config::new));
        Thread user = virtual("class-user", Hangs::useConfig);
        Fixture.await(() -> Fixture.isIn(user, "useConfig"));
        proceed.countDown();
    }

    private static void useConfig() {
        new Config();
    }

    /** A class initialiser joins a virtual thread, which gets no carrier. */
    public static void initialiserJoins() {
        initialiseWithNoCarrierLeft(() -> virtual("helper", () -> {}).join());
        bystanders(() -> {});
    }

    /** The same, but nothing records who will complete the future. */
    public static void initialiserAwaitsFuture() {
        var result = new CompletableFuture<String>();
        initialiseWithNoCarrierLeft(result::get);
        virtual("helper", () -> result.complete("done"));
        bystanders(() -> {});
    }

    /** JDK 24 and later: class initialisation, then a monitor, then an owner with no carrier. */
    public static void initialiserChain() {
        var registry = new Object();
        var resume = new CountDownLatch(1);
        waiting(virtual("owner", () -> {
            synchronized (registry) {
                resume.await();
            }
        }));
        initialiseWithNoCarrierLeft(() -> {
            synchronized (registry) {
                Fixture.parkForever();
            }
        });
        resume.countDown();
        bystanders(() -> {});
    }

    /** JDK 25: input has arrived for the initialiser, but the poller that would say so needs a carrier. */
    public static void initialiserReads() throws Exception {
        try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            var client = new Socket(server.getInetAddress(), server.getLocalPort());
            var peer = server.accept();
            var reader = new CompletableFuture<Thread>();
            initialiseWithNoCarrierLeft(() -> {
                reader.complete(Thread.currentThread());
                client.getInputStream().read();
            });
            Fixture.await(() -> Fixture.isIn(reader.join(), "poll"));
            peer.getOutputStream().write(1);
        }
    }

    private interface Guard {
        void around(Fixture.Task task) throws Exception;
    }

    private static Guard monitor() {
        return monitor(new Object());
    }

    private static Guard monitor(Object monitor) {
        return task -> {
            synchronized (monitor) {
                task.run();
            }
        };
    }

    private static Guard locked(Lock lock) {
        return task -> {
            lock.lock();
            task.run();
        };
    }

    /** Takes the first guard, lets the other thread take its own, and then wants the second. */
    private static Fixture.Task cross(Guard first, CountDownLatch bothHold, Guard second) {
        return () -> first.around(() -> {
            bothHold.countDown();
            bothHold.await();
            second.around(() -> {});
        });
    }

    /** Two virtual threads each hold the monitor that the other wants. From JDK 24 both unmount. */
    public static void monitorDeadlock() {
        Guard a = monitor(), b = monitor();
        var bothHold = new CountDownLatch(2);
        List<Thread> pair = List.of(virtual("left", cross(a, bothHold, b)), virtual("right", cross(b, bothHold, a)));
        pair.forEach(thread -> Fixture.await(thread, BLOCKED));
        bystanders(() -> a.around(() -> {}));
    }

    /** Hangs that leave the carriers free, so that one JVM can hold them all. */
    public static void assorted() throws Exception {
        mixedDeadlock();
        readLockUpgrade();
        joinDeadlocks();
        signalledDeadlock();
        executorDeadlocks();
        abandonedLocks();
        lostWakeups();
    }

    private static void mixedDeadlock() {
        Guard monitor = monitor(), lock = locked(new ReentrantLock());
        var bothHold = new CountDownLatch(2);
        platform("mixed-a", cross(monitor, bothHold, lock));
        Fixture.await(platform("mixed-b", cross(lock, bothHold, monitor)), BLOCKED);

        Guard a = locked(new ReentrantLock()), b = locked(new ReentrantLock(true));
        var bothLock = new CountDownLatch(2);
        virtual("locks-virtual", cross(a, bothLock, b));
        platform("locks-platform", cross(b, bothLock, a));
        Fixture.await(() -> bothLock.getCount() == 0);
        bystanders(() -> a.around(() -> {}));
    }

    private static void readLockUpgrade() {
        var lock = new ReentrantReadWriteLock();
        var bothHold = new CountDownLatch(2);
        for (String name : List.of("upgrade-a", "upgrade-b")) {
            virtual(name, cross(locked(lock.readLock()), bothHold, locked(lock.writeLock())));
        }
    }

    private static void joinDeadlocks() {
        var first = new ReentrantLock();
        virtual("joins-virtual", () -> locked(first).around(() -> virtual("joined-virtual", first::lock).join()));
        var second = new ReentrantLock();
        platform("joins-platform", () -> locked(second).around(() -> platform("joined-platform", second::lock).join()));
    }

    /** A signalled thread still names the condition as its blocker, though it now waits for the lock. */
    private static void signalledDeadlock() {
        var lock = new ReentrantLock();
        var condition = lock.newCondition();
        Thread signalled = waiting(virtual("signalled", () -> locked(lock).around(condition::await)));
        virtual("signaller", () -> locked(lock).around(() -> {
            condition.signal();
            signalled.join();
        }));
    }

    private static void executorDeadlocks() {
        var first = new ReentrantLock();
        virtual("gets-future", () -> locked(first).around(() -> Executors
                .newThreadPerTaskExecutor(Thread.ofVirtual().name("runs-future").factory())
                .submit(() -> trackAndLock(first))
                .get()));
        var second = new ReentrantLock();
        virtual("closes-executor", () -> locked(second).around(() -> {
            try (var executor = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("in-executor").factory())) {
                executor.execute(() -> trackAndLock(second));
            }
        }));
    }

    /** A cycle through stages of a CompletableFuture, and a crowd that waits for one that is merely late. */
    public static void completableFutures() {
        var lock = new ReentrantLock();
        var executor = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("computes").factory());
        var late = new CompletableFuture<String>();
        crowd(late::join).forEach(Hangs::waiting);
        waiting(virtual("joins-stage", () -> locked(lock).around(() -> {
            var stage = CompletableFuture.runAsync(() -> trackAndLock(lock), executor).thenRun(() -> {});
            Fixture.await(lock::hasQueuedThreads);
            CompletableFuture.allOf(late, stage).join();
        })));
        bystanders(lock::lock);

        var table = new int[3];
        waiting(platform("waits-on-array", () -> {
            synchronized (table) {
                table.wait();
            }
        }));
        var barrier = new Semaphore(0);
        waiting(Fixture.track(Thread.ofVirtual().name("in-the-jdk").start(barrier::acquireUninterruptibly)));
    }

    private static void trackAndLock(Lock lock) {
        Fixture.track(Thread.currentThread());
        lock.lock();
    }

    private static void abandonedLocks() throws Exception {
        Lock first = new ReentrantLock(), second = new ReentrantReadWriteLock().writeLock();
        Fixture.await(virtual("ended-virtual", first::lock), TERMINATED);
        Fixture.await(Fixture.track(platform("ended-platform", second::lock)), TERMINATED);
        bystanders(first::lock);
        bystanders(second::lock);

        Lock third = new ReentrantLock();
        var pool = Executors.newFixedThreadPool(1, Thread.ofPlatform().name("pool-worker").factory());
        pool.submit(third::lock).get();
        bystanders(third::lock);

        var fourth = new ReentrantLock();
        var workers = ForkJoinPool.defaultForkJoinWorkerThreadFactory;
        new ForkJoinPool(1, workers, null, false, 1, 1, 1, null, AGES.toDays(), TimeUnit.DAYS).execute(() -> {
            Thread.currentThread().setName("fork-join-worker");
            fourth.lock();
        });
        Fixture.await(fourth::isLocked);
        bystanders(fourth::lock);
    }

    /** Its release frees it, but reports that it didn't, so the next thread in the queue sleeps on. */
    @SuppressWarnings("serial")
    private static class ForgetfulMutex extends AbstractQueuedSynchronizer {
        @Override
        protected boolean tryAcquire(int ignored) {
            return compareAndSetState(0, 1);
        }

        @Override
        protected boolean tryRelease(int ignored) {
            setState(0);
            return false;
        }
    }

    private static void lostWakeups() {
        ForgetfulMutex first = new ForgetfulMutex(), second = new ForgetfulMutex();
        first.acquire(1);
        second.acquire(1);
        waiting(virtual("forgotten-virtual", () -> first.acquire(1)));
        waiting(platform("forgotten-platform", () -> second.acquire(1)));
        bystanders(() -> first.acquire(1));
        Fixture.await(() -> first.getQueueLength() == 1 + BYSTANDERS);
        first.release(1);
        second.release(1);
    }

    /** No hang: a release has freed the lock, and is held up before it wakes the next thread. */
    public static void slowRelease() {
        Guard delay = monitor();
        waiting(platform("delays", () -> delay.around(Fixture::parkForever)));
        var mutex = new ForgetfulMutex() {
            @Override
            protected boolean tryRelease(int ignored) {
                setState(0);
                Fixture.unchecked(() -> delay.around(() -> {})).run();
                return true;
            }
        };
        mutex.acquire(1);
        waiting(virtual("next", () -> mutex.acquire(1)));
        Fixture.await(platform("releases", () -> mutex.release(1)), BLOCKED);
    }

    private static final class Renamed0123456789 {}

    /** A deadlock whose threads and monitors have names that a terminal or a parser would act on. */
    public static void oddNames() throws Exception {
        String file = Renamed0123456789.class.getName() + ".class";
        String code = new String(Hangs.class.getResourceAsStream(file).readAllBytes(), StandardCharsets.ISO_8859_1);
        byte[] renamed = code.replace("0123456789", "\033c\n\"<b>xyz").getBytes(StandardCharsets.ISO_8859_1);
        var constructor = MethodHandles.lookup().defineClass(renamed).getDeclaredConstructor();
        constructor.setAccessible(true);
        Guard a = monitor(constructor.newInstance()), b = monitor(constructor.newInstance());
        var bothHold = new CountDownLatch(2);
        Thread first = virtual("\033[2J\"; <script>", cross(a, bothHold, b));
        Fixture.await(virtual("two\nlines\u202e", cross(b, bothHold, a)), BLOCKED);
        Fixture.await(first, BLOCKED);
    }

    /** No hang: thousands wait for a lock whose owner is at work, and a few for other things. */
    public static void contention() {
        var lock = new ReentrantLock();
        Fixture.await(virtual("owner", () -> locked(lock).around(() -> Thread.sleep(AGES))), Thread.State.TIMED_WAITING);
        crowd(lock::lock).forEach(Hangs::waiting);

        Guard monitor = monitor();
        waiting(platform("monitor-owner", () -> monitor.around(Fixture::parkForever)));
        Fixture.await(platform("monitor-waiter", () -> monitor.around(() -> {})), BLOCKED);
        bystanders(new CountDownLatch(1)::await);

        // A cycle that a time limit breaks once a minute.
        Lock a = new ReentrantLock(), b = new ReentrantLock();
        var bothHold = new CountDownLatch(2);
        virtual("patient-a", cross(locked(a), bothHold, task -> {
            while (!b.tryLock(1, TimeUnit.MINUTES)) {}
        }));
        virtual("patient-b", cross(locked(b), bothHold, locked(a)));

        // A thread that waits on itself is not joining itself.
        waiting(platform("waits-on-itself", () -> {
            synchronized (Thread.currentThread()) {
                Thread.currentThread().wait();
            }
        }));
    }

    /** No hang, from JDK 24: a crowd waits for a monitor whose owner sleeps off its carrier. */
    public static void monitorContention() {
        Guard monitor = monitor();
        Fixture.await(virtual("owner", () -> monitor.around(() -> Thread.sleep(AGES))), Thread.State.TIMED_WAITING);
        crowd(() -> monitor.around(() -> {})).forEach(thread -> Fixture.await(thread, BLOCKED));
    }

    private static List<Thread> crowd(Fixture.Task task) {
        List<Thread> started = new ArrayList<>();
        for (int i = Integer.getInteger("waiters", 2000); i > 0; i--) {
            started.add(Thread.ofVirtual().name("waiter-" + started.size()).start(Fixture.unchecked(task)));
        }
        return started;
    }

    /** No hang, on JDK 21: every carrier is pinned, but only until a platform thread brings work. */
    public static void pinnedOnQueue() {
        var jobs = new LinkedBlockingQueue<Runnable>();
        pinEveryCarrier(jobs::take);
        bystanders(jobs::take);
    }

    /** No hang, on JDK 21: every carrier is pinned, but only until a sleep ends or a client connects. */
    public static void pinnedForNow() throws Exception {
        var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Fixture.await(virtual("pinner-0", () -> pinWhile(() -> Thread.sleep(AGES))), Thread.State.TIMED_WAITING);
        Thread acceptor = virtual("pinner-1", () -> pinWhile(server::accept));
        Fixture.await(() -> Fixture.isIn(acceptor, "poll"));
        bystanders(() -> {});
    }
}
