import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;

/**
 * Hangs beneath Java. The argument names one of the public methods. Those that stop the whole JVM begin at the request
 * "go", so that the test can ask for the threads' ids before.
 */
public final class NativeIncidents {
    private static final CountDownLatch GO = new CountDownLatch(1);
    private static final List<long[]> HOARD = new ArrayList<>();
    private static volatile long sink;
    private static volatile Object garbage;

    private static native void lock(boolean ledger);

    private static native void stayCritical(byte[] flag);

    public static void main(String[] args) throws Exception {
        System.load(System.getProperty("library"));
        Fixture.on("go", () -> {
            GO.countDown();
            return "going";
        });
        Cast.play(NativeIncidents.class, args);
    }

    public static void twoMutexes() {
        var bothHold = new CyclicBarrier(2);
        for (boolean first : new boolean[] {true, false}) {
            Cast.platform("cause", () -> {
                lock(first);
                bothHold.await();
                lock(!first);
            });
        }
    }

    public static void mutexAndMonitor() {
        var monitor = new Object();
        var bothHold = new CyclicBarrier(2);
        Cast.platform("cause", () -> {
            lock(true);
            bothHold.await();
            synchronized (monitor) {
                sink++;
            }
        });
        Cast.virtual("cause", () -> {
            synchronized (monitor) {
                bothHold.await();
                lock(true);
            }
        });
    }

    private static long crunch(int rounds) {
        long sum = 1;
        for (int i = 0; i < rounds; i++) {
            for (int j = 0; j < rounds; j++) {
                sum = sum * 31 + (i ^ j);
            }
        }
        return sum;
    }

    public static void loopWithoutSafepoint() {
        for (int i = 0; i < 20_000; i++) {
            sink = crunch(20);
        }
        Cast.platform("cause", () -> {
            GO.await();
            sink = crunch(Integer.MAX_VALUE - 1);
        });
        Cast.platform("victim", () -> {
            GO.await();
            Thread.sleep(300);
            System.gc();
        });
    }

    public static void criticalRegion() {
        byte[] flag = new byte[1];
        Cast.platform("cause", () -> {
            GO.await();
            stayCritical(flag);
        });
        for (int i = 0; i < 2; i++) {
            Cast.platform("victim", () -> {
                Fixture.await(() -> flag[0] == 1);
                while (true) {
                    garbage = new byte[100_000];
                }
            });
        }
    }

    /** Fills the heap but for a little, and goes on making garbage. */
    public static void fullHeap() {
        Cast.platform("allocator", () -> {
            GO.await();
            try {
                while (true) {
                    HOARD.add(new long[1000]);
                }
            } catch (OutOfMemoryError full) {
                for (int i = 0; i < 100; i++) {
                    HOARD.removeLast();
                }
            }
            while (true) {
                garbage = new byte[1000];
            }
        });
    }
}
