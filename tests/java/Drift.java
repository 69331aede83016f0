import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

/** A program whose threads change when it is asked, on two carriers. */
public final class Drift {
    static final Semaphore GATE = new Semaphore(0);
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static volatile long turns;

    static void atGate() {
        GATE.acquireUninterruptibly();
    }

    static void stranded() throws InterruptedException {
        NEVER.await();
    }

    static void spin() {
        while (true) {
            turns++;
        }
    }

    /** Computes for a while, and leaves the rest to a new thread. */
    static void relay() {
        for (long end = System.nanoTime() + 30_000_000; System.nanoTime() < end; ) {
            turns++;
        }
        Thread.ofVirtual().start(Drift::relay);
    }

    /** Computes in OS threads that are too short-lived for a sample. */
    static void churn() {
        for (long end = System.nanoTime() + 5_000_000; System.nanoTime() < end; ) {
            turns++;
        }
        Thread.ofPlatform().start(Drift::churn);
    }

    static int start(int count, String name, Runnable task) {
        for (int i = 0; i < count; i++) {
            Thread.ofVirtual().name(name).start(task);
        }
        return count;
    }

    static int startWaiting(int count, String name, Runnable task) {
        for (int i = 0; i < count; i++) {
            Fixture.await(Thread.ofVirtual().name(name).start(task), Thread.State.WAITING);
        }
        return count;
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        startWaiting(30, "gate", Drift::atGate);
        Fixture.on("change", () -> {
            for (int i = 0; i < 187; i++) {
                Thread worker = Executors.newFixedThreadPool(1).submit(Thread::currentThread).get();
                Fixture.await(worker, Thread.State.WAITING);
            }
            GATE.release(20);
            Fixture.await(() -> GATE.getQueueLength() == 10);
            return startWaiting(5, "late", Drift::atGate) + startWaiting(50, "stranded", Fixture.unchecked(Drift::stranded));
        });
        Fixture.on("spin", () -> {
            Thread[] both = new Thread[2];
            for (int i = 0; i < 2; i++) {
                Thread spinner = both[i] = Thread.ofVirtual().name("spinner").start(Drift::spin);
                Fixture.await(() -> spinner.toString().contains("@"));
            }
            start(7, "queued", () -> { });
            return both[0].threadId() + " " + both[1].threadId();
        });
        Fixture.on("relay", () -> start(12, "relay", Drift::relay));
        Fixture.on("burn", () -> Thread.ofPlatform().name("burner").start(Drift::spin).threadId());
        Fixture.on("churn", () -> Thread.ofPlatform().start(Drift::churn).threadId());
        Fixture.on("doze", () -> Fixture.await(Thread.startVirtualThread(Fixture.unchecked(() -> Thread.sleep(1_000_000))),
                Thread.State.TIMED_WAITING).threadId());
        Fixture.ready();
    }
}
