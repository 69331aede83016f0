import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** A busy program that never hangs: it contends for every kind of lock, on few carriers. */
public final class Healthy {
    private static final LongAdder ROUNDS = new LongAdder();
    private static long counter;

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        Lock unfair = new ReentrantLock(), fair = new ReentrantLock(true);
        loop(() -> holding(unfair, Thread::yield));
        loop(() -> holding(fair, () -> Thread.sleep(0, 1000)));

        var table = new ReentrantReadWriteLock();
        loop(() -> holding(table.readLock(), Thread::yield));
        loop(() -> holding(table.writeLock(), () -> counter++));

        var monitor = new Object();
        loop(() -> {
            synchronized (monitor) {
                Thread.sleep(0, 1000);
            }
        });

        // Brief holds, so that snapshots catch threads on their way into and out of a monitor's queue.
        var brief = new Object();
        loop(() -> {
            synchronized (brief) {
                counter++;
                Thread.yield();
            }
        });

        var queue = new ArrayBlockingQueue<String>(2);
        loop(() -> queue.put("job"));
        loop(queue::take);

        // Before JDK 24 these pin every carrier until a platform thread signals.
        var pool = Executors.newFixedThreadPool(2);
        loop(() -> {
            var reply = new CompletableFuture<String>();
            pool.execute(() -> reply.complete("done"));
            synchronized (reply) {
                reply.get();
            }
        });

        var bell = new Object();
        loop(() -> {
            synchronized (bell) {
                bell.notify();
                bell.wait(1);
            }
        });

        var permits = new Semaphore(2);
        loop(() -> {
            permits.acquire();
            Thread.yield();
            permits.release();
        });

        // Opposite orders, made safe by backing off.
        Lock a = new ReentrantLock(), b = new ReentrantLock();
        loop(() -> holding(a, () -> attempt(b)));
        loop(() -> holding(b, () -> attempt(a)));

        loop(() -> Thread.startVirtualThread(Thread::yield).join());
        loop(() -> {
            try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
                executor.submit(Thread::yield).get();
                executor.execute(Thread::yield);
            }
        });

        Fixture.on("rounds", ROUNDS::sum);
        Fixture.ready();
    }

    /** Repeats the task on eight virtual threads and one platform thread. */
    private static void loop(Fixture.Task task) {
        Runnable forever = Fixture.unchecked(() -> {
            while (true) {
                task.run();
                ROUNDS.increment();
                Thread.yield();
            }
        });
        for (int i = 0; i < 8; i++) {
            Thread.startVirtualThread(forever);
        }
        Thread.ofPlatform().start(forever);
    }

    private static void holding(Lock lock, Fixture.Task task) throws Exception {
        lock.lock();
        try {
            task.run();
        } finally {
            lock.unlock();
        }
    }

    private static void attempt(Lock lock) throws InterruptedException {
        if (lock.tryLock(1, TimeUnit.MILLISECONDS)) {
            lock.unlock();
        }
    }
}
