import java.lang.invoke.MethodHandles;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Collectors;

/**
 * A healthy program that never rests: threads come, go, wake and contend, classes are unloaded, and the collector runs.
 * A thread's name says which stacks it can have.
 *
 * <p>Arguments: how many threads only wait; and the kibibytes of garbage to make each millisecond.
 */
public final class Bustle {
    static final Set<Long> ALIVE = ConcurrentHashMap.newKeySet();
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static final ReentrantLock LOCK = new ReentrantLock();
    static final Semaphore PERMITS = new Semaphore(2);
    static final BlockingQueue<Object> QUEUE = new ArrayBlockingQueue<>(4);
    static final ThreadLocal<String> REQUEST = new ThreadLocal<>();
    static final ExecutorService TENANTS = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("tenant").factory());
    static volatile Object garbage;

    /** Each copy of it is a class of its own, which is unloaded after its thread has ended. */
    static final class Guest implements Runnable {
        @Override
        public void run() {
            visit();
        }
    }

    static void visit() {
        LockSupport.parkNanos(50_000_000);
    }

    static Runnable counted(Fixture.Task task) {
        return Fixture.unchecked(() -> {
            ALIVE.add(Thread.currentThread().threadId());
            task.run();
            ALIVE.remove(Thread.currentThread().threadId());
        });
    }

    static Thread start(String name, Fixture.Task task) {
        return Thread.ofVirtual().name(name).start(counted(task));
    }

    static void forever(String name, int count, Fixture.Task step) {
        for (int i = 0; i < count; i++) {
            start(name, () -> {
                while (true) {
                    step.run();
                }
            });
        }
    }

    static void steady(int depth) throws InterruptedException {
        if (depth > 1) {
            steady(depth - 1);
        }
        NEVER.await();
    }

    // Two stacks of one shape and with no counter in them, so that a mix of both would pass for whole.
    static void leftOuter() { leftMiddle(); }
    static void leftMiddle() { leftInner(); }
    static void leftInner() { LockSupport.park(); }
    static void rightOuter() { rightMiddle(); }
    static void rightMiddle() { rightInner(); }
    static void rightInner() { LockSupport.park(); }

    static void lodge(long millis) throws InterruptedException {
        Thread.sleep(millis);
    }

    static void contend() throws InterruptedException {
        PERMITS.acquire();
        LOCK.lock();
        Thread.sleep(1);
        LOCK.unlock();
        PERMITS.release();
    }

    static void hand() throws InterruptedException {
        QUEUE.put(new Object());
    }

    static void take() throws InterruptedException {
        QUEUE.take();
        Thread.sleep(1);
    }

    static void cross(ReentrantLock first, ReentrantLock second, CountDownLatch both) throws InterruptedException {
        first.lock();
        both.countDown();
        both.await();
        second.lock();
    }

    static void drive(Thread[] swings, int kibibytes) throws Exception {
        byte[] guest = Bustle.class.getResourceAsStream("Bustle$Guest.class").readAllBytes();
        for (long turn = 0; ; turn++) {
            for (int i = 0; i < kibibytes; i++) {
                garbage = new byte[1000];
            }
            for (int i = 0; i < 64; i++) {
                LockSupport.unpark(swings[i % swings.length]);
            }
            long stay = turn % 16 == 0 ? 3000 : turn % 7;
            TENANTS.execute(counted(() -> lodge(stay)));
            start("tenant", () -> lodge(stay));
            if (turn % 50 == 0) {
                Class<?> copy = MethodHandles.lookup().defineHiddenClass(guest, true).lookupClass();
                Runnable visit = (Runnable) copy.getDeclaredConstructor().newInstance();
                start("guest", visit::run);
            }
            Thread.sleep(1);
        }
    }

    public static void main(String[] args) {
        int count = Integer.parseInt(args[0]);
        for (int i = 0; i < count; i++) {
            int depth = 1 + i % 8;
            start("steady-" + depth, () -> {
                REQUEST.set("order-" + depth);
                steady(depth);
            });
        }
        Fixture.await(() -> ALIVE.size() == count);
        Thread[] swings = new Thread[16];
        for (int i = 0; i < swings.length; i++) {
            swings[i] = start("swing", () -> {
                while (true) {
                    leftOuter();
                    rightOuter();
                }
            });
        }
        forever("contender", 20, Bustle::contend);
        forever("giver", 8, Bustle::hand);
        forever("taker", 2, Bustle::take);
        Thread.ofPlatform().name("driver").start(Fixture.unchecked(() -> drive(swings, Integer.parseInt(args[1]))));
        Fixture.on("alive", () -> ALIVE.stream().map(String::valueOf).collect(Collectors.joining(" ")));
        Fixture.on("collections", () -> java.lang.management.ManagementFactory.getGarbageCollectorMXBeans().stream()
                .mapToLong(it -> it.getCollectionCount()).max().orElse(0));
        Fixture.on("deadlock", () -> {
            ReentrantLock one = new ReentrantLock();
            ReentrantLock other = new ReentrantLock();
            CountDownLatch both = new CountDownLatch(2);
            Thread first = start("crossing", () -> cross(one, other, both));
            Thread second = start("crossing", () -> cross(other, one, both));
            Fixture.await(() -> one.hasQueuedThreads() && other.hasQueuedThreads());
            Fixture.await(first, Thread.State.WAITING);
            Fixture.await(second, Thread.State.WAITING);
            return first.threadId() + " " + second.threadId();
        });
        Fixture.ready();
    }
}
