import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Many named threads at rest, over 64 call paths, for the benchmarks.
 *
 * <p>Arguments: "virtual", "platform", "waiters" (virtual threads in the queue of one lock) or
 * "futures" (each waits for a future of its own); how many; and the mebibytes of other objects to keep.
 */
public final class Crowd {
    static final int PATH_BITS = 6;
    static final ReentrantLock LOCK = new ReentrantLock();
    static final AtomicInteger ARRIVED = new AtomicInteger();
    static final List<long[][]> BALLAST = new ArrayList<>();
    static String kind;

    public static void main(String[] args) {
        kind = args[0];
        int count = Integer.parseInt(args[1]);
        Thread.Builder builder = args[0].equals("platform") ? Thread.ofPlatform() : Thread.ofVirtual();
        builder.name("request-", 0);
        for (int i = Integer.parseInt(args[2]); i > 0; i--) {
            BALLAST.add(new long[1024][126]);
        }
        LOCK.lock();
        Thread last = null;
        for (int i = 0; i < count; i++) {
            int path = i;
            last = builder.start(() -> choose(path, PATH_BITS));
            if (i % 10_000 == 0) {
                Fixture.await(() -> ARRIVED.get() > path);
            }
        }
        Fixture.await(() -> ARRIVED.get() == count);
        Fixture.await(last, Thread.State.WAITING);
        Fixture.on("used", () -> Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory());
        Fixture.on("cores", Runtime.getRuntime()::availableProcessors);
        Fixture.ready();
    }

    static void choose(int path, int bits) {
        if (bits == 0) {
            rest();
        } else if (path % 2 == 0) {
            left(path / 2, bits - 1);
        } else {
            right(path / 2, bits - 1);
        }
    }

    static void left(int path, int bits) {
        choose(path, bits);
    }

    static void right(int path, int bits) {
        choose(path, bits);
    }

    static void rest() {
        ARRIVED.incrementAndGet();
        if (kind.equals("waiters")) {
            LOCK.lock();
        } else if (kind.equals("futures")) {
            new CompletableFuture<>().join();
        }
        while (true) {
            LockSupport.park();
        }
    }
}
