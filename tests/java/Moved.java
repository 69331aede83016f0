import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Threads and objects that a collection moves, and whose old places are then handed out but hardly written. */
public final class Moved {
    static final class Counter {
        volatile int round;
    }

    static final List<Thread> THREADS = new ArrayList<>();
    static final List<Counter> COUNTERS = new ArrayList<>();
    static volatile Object sink;

    static void hold(Counter counter) {
        while (counter.round >= 0) {
            LockSupport.park();
        }
    }

    /** Collects, and then changes what lives, so that a copy which was left behind tells itself. */
    static String move() throws Exception {
        System.gc();
        System.gc();
        COUNTERS.forEach(counter -> counter.round = 1);
        for (Thread thread : THREADS) {
            thread.setName("after");
        }
        // Each takes an allocation buffer. Those that end leave theirs as a hole, and the others keep it.
        for (int i = 0; i < 60; i++) {
            boolean stays = i % 2 == 0;
            Thread thread = Thread.ofPlatform().stackSize(1 << 18).start(() -> {
                sink = new Object();
                if (stays) {
                    Fixture.parkForever();
                }
            });
            Fixture.await(thread, stays ? Thread.State.WAITING : Thread.State.TERMINATED);
        }
        return "moved";
    }

    public static void main(String[] args) {
        for (int i = 0; i < 12; i++) {
            for (int garbage = 0; garbage < 300; garbage++) {
                sink = new byte[1000];
            }
            Counter counter = new Counter();
            COUNTERS.add(counter);
            THREADS.add(Fixture.await(Thread.ofVirtual().name("before").start(() -> hold(counter)), Thread.State.WAITING));
        }
        Fixture.on("move", Moved::move);
        Fixture.ready();
    }
}
