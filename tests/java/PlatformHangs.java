import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Deadlocks of platform threads, written for Java 8. */
public final class PlatformHangs {
    private static final CountDownLatch ALL_HOLD = new CountDownLatch(6);

    public static void main(String[] args) throws Exception {
        Object monitor = new Object();
        Lock lock = new ReentrantLock();
        start("holds-monitor", () -> {
            synchronized (monitor) {
                meet();
                lock.lock();
            }
        });
        start("holds-lock", () -> {
            lock.lock();
            meet();
            synchronized (monitor) {
                Fixture.parkForever();
            }
        });

        start("initialises-egg", Egg::new);
        start("initialises-hen", Hen::new);

        // A reader, a writer that it keeps out, and a second reader behind that writer.
        ReentrantReadWriteLock table = new ReentrantReadWriteLock();
        Lock index = new ReentrantLock();
        start("first-reader", () -> {
            table.readLock().lock();
            meet();
            index.lock();
        });
        start("second-reader", () -> {
            index.lock();
            meet();
            Fixture.await(table::hasQueuedThreads);
            table.readLock().lock();
        });
        ALL_HOLD.await();
        start("writer", () -> table.writeLock().lock());
        Fixture.await(() -> table.getQueueLength() == 2);
        Fixture.ready();
    }

    private static void start(String name, Fixture.Task task) {
        new Thread(Fixture.unchecked(task), name).start();
    }

    private static void meet() {
        ALL_HOLD.countDown();
        Fixture.unchecked(ALL_HOLD::await).run();
    }

    private static final class Egg {
        static {
            meet();
            new Hen();
        }
    }

    private static final class Hen {
        static {
            meet();
            new Egg();
        }
    }
}
