import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Many named threads at rest, over 64 call paths, for the benchmarks.
 *
 * <p>Arguments: "virtual", "platform", "waiters" (virtual threads in the queue of one lock),
 * "futures" (each waits for a future of its own) or "mixed" (over 5,000 stacks, for 1,000 locks, 1,000 queues and 400
 * sockets); how many; and the mebibytes of other objects to keep.
 */
public final class Crowd {
    static final int PATH_BITS = 6;
    static final ReentrantLock LOCK = new ReentrantLock();
    static final AtomicInteger ARRIVED = new AtomicInteger();
    static final List<long[][]> BALLAST = new ArrayList<>();
    static final List<ReentrantLock> LOCKS = new ArrayList<>();
    static final List<BlockingQueue<Object>> QUEUES = new ArrayList<>();
    static final AtomicLong LONGEST_GAP = new AtomicLong();
    static ServerSocket server;
    static String kind;

    public static void main(String[] args) throws Exception {
        kind = args[0];
        int count = Integer.parseInt(args[1]);
        Thread.Builder builder = args[0].equals("platform") ? Thread.ofPlatform() : Thread.ofVirtual();
        builder.name("request-", 0);
        for (int i = Integer.parseInt(args[2]); i > 0; i--) {
            BALLAST.add(new long[1024][126]);
        }
        LOCK.lock();
        if (kind.equals("mixed")) {
            server = new ServerSocket(0, 1000, InetAddress.getLoopbackAddress());
            for (int i = 0; i < 1000; i++) {
                QUEUES.add(new LinkedBlockingQueue<>());
                LOCKS.add(new ReentrantLock());
                LOCKS.get(i).lock();
            }
        }
        Thread last = null;
        for (int i = 0; i < count; i++) {
            int path = i;
            last = builder.start(kind.equals("mixed") ? Fixture.unchecked(() -> branch(path, path / 2 % 2500, PATH_BITS))
                    : () -> choose(path, PATH_BITS));
            if (i % 10_000 == 0) {
                Fixture.await(() -> ARRIVED.get() > path);
            }
        }
        Fixture.await(() -> ARRIVED.get() == count);
        Fixture.await(last, Thread.State.WAITING);
        Fixture.on("used", () -> Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory());
        Fixture.on("tick", () -> Thread.ofPlatform().start(Crowd::tick).getName());
        Fixture.on("stall", () -> LONGEST_GAP.getAndSet(0));
        Fixture.ready();
    }

    /** Notes the longest time, in nanoseconds, for which it could not run. */
    static void tick() {
        for (long last = System.nanoTime(), now; ; last = now) {
            LockSupport.parkNanos(500_000);
            now = System.nanoTime();
            LONGEST_GAP.accumulateAndGet(now - last, Math::max);
        }
    }

    /** Each line is another stack. */
    static void branch(int number, int path, int levels) throws Exception {
        if (levels == 0) {
            await(number);
        } else if (path % 4 == 0) {
            step(number, path, levels);
        } else if (path % 4 == 1) {
            step(number, path, levels);
        } else if (path % 4 == 2) {
            step(number, path, levels);
        } else {
            step(number, path, levels);
        }
    }

    static void step(int number, int path, int levels) throws Exception {
        branch(number, path / 4, levels - 1);
    }

    static void await(int number) throws Exception {
        ARRIVED.incrementAndGet();
        if (number < 400) {
            new Socket(server.getInetAddress(), server.getLocalPort()).getInputStream().read();
        } else if (number % 2 == 0) {
            LOCKS.get(number / 2 % 1000).lock();
        } else {
            QUEUES.get(number / 2 % 1000).take();
        }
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
