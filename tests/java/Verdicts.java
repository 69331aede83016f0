import static java.lang.Thread.State.TERMINATED;
import static java.lang.Thread.State.TIMED_WAITING;
import static java.lang.Thread.State.WAITING;

import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Hangs that look healthy, and healthy programs that look hung. The argument names one of the public methods. Each
 * case runs twice, on threads whose names end in "-virtual" and in "-platform".
 */
public final class Verdicts {
    private static final long CENTURY = TimeUnit.DAYS.toSeconds(36_525);

    private final Thread.Builder builder;
    private final String suffix;

    private Verdicts(Thread.Builder builder, String suffix) {
        this.builder = builder;
        this.suffix = suffix;
    }

    public static void main(String[] args) throws Exception {
        var scenario = Verdicts.class.getMethod(args[0]);
        scenario.invoke(new Verdicts(Thread.ofVirtual(), "-virtual"));
        scenario.invoke(new Verdicts(Thread.ofPlatform(), "-platform"));
        Fixture.ready();
    }

    /** Starts a thread, and returns once it is in the state. */
    private Thread start(String name, Thread.State state, Fixture.Task task) {
        return Fixture.await(Fixture.track(builder.name(name + suffix).start(Fixture.unchecked(task))), state);
    }

    /** It records who took it, and any thread may release it. */
    @SuppressWarnings("serial")
    private static final class Baton extends AbstractQueuedSynchronizer {
        @Override
        protected boolean tryAcquire(int ignored) {
            boolean taken = compareAndSetState(0, 1);
            if (taken) {
                setExclusiveOwnerThread(Thread.currentThread());
            }
            return taken;
        }

        @Override
        protected boolean tryRelease(int ignored) {
            setExclusiveOwnerThread(null);
            setState(0);
            return true;
        }
    }

    private static final class Settable extends FutureTask<String> {
        Settable(Callable<String> task) {
            super(task);
        }

        @Override
        public void set(String value) {
            super.set(value);
        }
    }

    /** No hang: on the request "finish-virtual" or "finish-platform", another thread ends every wait. */
    public void handOffs() {
        Baton own = new Baton(), left = new Baton();
        Thread twice = start("takes-twice", WAITING, () -> {
            own.acquire(1);
            own.acquire(1);
        });
        start("ended", TERMINATED, () -> left.acquire(1));
        Thread heir = start("heir", WAITING, () -> left.acquire(1));

        var lock = new ReentrantLock();
        var future = new Settable(() -> {
            lock.lock();
            return "slow";
        });
        Thread getter = start("getter", WAITING, () -> {
            lock.lock();
            future.get();
            lock.unlock();
        });
        Thread runner = start("runner", WAITING, future::run);

        Fixture.on("finish" + suffix, () -> {
            own.release(1);
            left.release(1);
            future.set("quick");
            for (Thread thread : new Thread[] {twice, heir, getter, runner}) {
                thread.join();
            }
            return "finished";
        });
    }

    public void timedCycles() throws Exception {
        // Compiled code keeps few of a wait's arguments.
        start("warms-up", TERMINATED, () -> {
            var held = new ReentrantReadWriteLock();
            held.readLock().lock();
            for (int i = Integer.getInteger("warmup", 0); i > 0; i--) {
                held.writeLock().tryLock(20, TimeUnit.MICROSECONDS);
            }
        });
        cycle("century", CENTURY, CENTURY);
        cycle("hour", 3600, CENTURY);
        cycle("brief", 50, CENTURY);

        var table = new ReentrantReadWriteLock();
        start("upgrades", TIMED_WAITING, () -> {
            table.readLock().lock();
            table.writeLock().tryLock(CENTURY, TimeUnit.SECONDS);
        });
    }

    /** Two threads each hold the lock that the other tries for, again and again, with these limits in seconds. */
    private void cycle(String name, long firstLimit, long secondLimit) {
        Lock a = new ReentrantLock(), b = new ReentrantLock();
        var bothHold = new CountDownLatch(1);
        Thread first = start(name + "-a", WAITING, () -> {
            a.lock();
            bothHold.await();
            while (!b.tryLock(firstLimit, TimeUnit.SECONDS)) {}
        });
        start(name + "-b", TIMED_WAITING, () -> {
            b.lock();
            while (!a.tryLock(secondLimit, TimeUnit.SECONDS)) {}
        });
        bothHold.countDown();
        Fixture.await(first, TIMED_WAITING);
    }

    /** Three readers of a lock, of which the first, the second, the last or none ends without unlocking. */
    public void leakedReads() {
        for (int leaker = 0; leaker <= 3; leaker++) {
            var table = new ReentrantReadWriteLock();
            var done = new CountDownLatch(1);
            String name = new String[] {"first", "middle", "last", "none"}[leaker];
            Thread[] readers = new Thread[3];
            for (int i = 0; i < readers.length; i++) {
                boolean leaks = i == leaker;
                readers[i] = start(leaks ? "leaks-" + name : "reader", WAITING, () -> {
                    table.readLock().lock();
                    table.readLock().lock();
                    done.await();
                    table.readLock().unlock();
                    if (!leaks) {
                        table.readLock().unlock();
                    }
                });
            }
            if (leaker < readers.length) {
                done.countDown();
                for (Thread reader : readers) {
                    Fixture.await(reader, TERMINATED);
                }
            }
            start("writer-" + name, WAITING, table.writeLock()::lock);
        }
    }
}
