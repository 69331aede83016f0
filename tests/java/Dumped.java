import java.lang.management.LockInfo;
import java.lang.management.ManagementFactory;
import java.lang.management.MonitorInfo;
import java.lang.management.ThreadInfo;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Function;

/**
 * The subject of thread dumps in every format. It is healthy until a request adds a cycle of
 * monitors, of ReentrantLocks, of class initialisers or through a join. The request "virtual" adds
 * virtual threads. It compiles for Java 8.
 */
public final class Dumped {
    private static final CyclicBarrier PAIR = new CyclicBarrier(2);

    public static void main(String[] args) throws Exception {
        Object contended = new Object();
        start("holder", Thread.State.TIMED_WAITING, () -> {
            synchronized (contended) {
                Thread.sleep(Long.MAX_VALUE);
            }
        });
        start("contender", Thread.State.BLOCKED, () -> {
            synchronized (contended) {
                throw new AssertionError();
            }
        });
        start("waiter", Thread.State.WAITING, () -> {
            Object signal = new Object();
            synchronized (signal) {
                signal.wait();
            }
        });
        start("sleeper", Thread.State.TIMED_WAITING, () -> Thread.sleep(Long.MAX_VALUE));
        for (String name : new String[] {"say \"hi\" #7 now", "two\nlines", "a \"b\"\n\nc", ""}) {
            start(name, Thread.State.WAITING, () -> new CountDownLatch(1).await());
        }
        Fixture.on("virtual", () -> {
            startVirtual("unmounted", Fixture::parkForever);
            startVirtual("mounted", Pinning::touch);
            return "started";
        });
        Fixture.on("locks", Dumped::locks);
        Fixture.on("classes", Dumped::classes);
        Fixture.on("join", Dumped::join);
        Fixture.on("hang", () -> monitors() + locks() + classes());
        Fixture.on("threadinfo", () -> write(ThreadInfo::toString));
        Fixture.on("visualvm", () -> write(Dumped::inVisualVmsForm));
        Fixture.ready();
    }

    private static String monitors() {
        Object left = new Object();
        Object right = new Object();
        return pair("monitor", () -> enter(left, right), () -> enter(right, left));
    }

    private static String locks() {
        ReentrantLock left = new ReentrantLock();
        ReentrantLock right = new ReentrantLock();
        return pair("lock", () -> take(left, right), () -> take(right, left));
    }

    private static String classes() {
        return pair("class", Hen::touch, Egg::touch);
    }

    private static String join() {
        Object held = new Object();
        start("joiner", Thread.State.WAITING, () -> {
            Thread child = new Thread(Fixture.unchecked(() -> enter(held, held)), "child");
            synchronized (held) {
                child.start();
                child.join();
            }
        });
        return "joined";
    }

    private static void enter(Object held, Object wanted) throws Exception {
        synchronized (held) {
            PAIR.await();
            synchronized (wanted) {
                throw new AssertionError();
            }
        }
    }

    private static void take(ReentrantLock held, ReentrantLock wanted) throws Exception {
        held.lock();
        PAIR.await();
        wanted.lock();
    }

    private static final class Hen {
        static {
            Fixture.unchecked(PAIR::await).run();
            Egg.touch();
        }

        static void touch() {}
    }

    private static final class Egg {
        static {
            Fixture.unchecked(PAIR::await).run();
            Hen.touch();
        }

        static void touch() {}
    }

    /** A virtual thread stays on its carrier while it runs an initialiser. */
    private static final class Pinning {
        static {
            Fixture.parkForever();
        }

        static void touch() {}
    }

    /** Runs two threads, and returns once they have met at the barrier. */
    private static String pair(String name, Fixture.Task one, Fixture.Task other) {
        new Thread(Fixture.unchecked(one), name + "-1").start();
        Fixture.await(() -> PAIR.getNumberWaiting() == 1);
        new Thread(Fixture.unchecked(other), name + "-2").start();
        Fixture.await(() -> PAIR.getNumberWaiting() == 0);
        return name;
    }

    private static void start(String name, Thread.State state, Fixture.Task task) {
        Thread thread = new Thread(Fixture.unchecked(task), name);
        thread.start();
        Fixture.await(thread, state);
    }

    private static void startVirtual(String name, Runnable task) throws Exception {
        Thread thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        thread.setName(name);
        Fixture.await(Fixture.track(thread), Thread.State.WAITING);
    }

    private static String write(Function<ThreadInfo, String> form) throws Exception {
        StringBuilder text = new StringBuilder();
        for (ThreadInfo info : ManagementFactory.getThreadMXBean().dumpAllThreads(true, true)) {
            text.append(form.apply(info));
        }
        return Files.write(Paths.get("jmx.txt"), text.toString().getBytes(StandardCharsets.UTF_8)).toString();
    }

    /** The facts are the JVM's, and the form imitates what VisualVM saves of a remote JVM. */
    private static String inVisualVmsForm(ThreadInfo info) {
        StringBuilder text = new StringBuilder(String.format(
                "\"%s\" - Thread t@%d%n   java.lang.Thread.State: %s%n",
                info.getThreadName(), info.getThreadId(), info.getThreadState()));
        StackTraceElement[] frames = info.getStackTrace();
        for (int depth = 0; depth < frames.length; depth++) {
            text.append("\tat ").append(frames[depth]).append('\n');
            if (depth == 0 && info.getLockInfo() != null) {
                boolean waits = frames[0].getMethodName().startsWith("wait");
                String verb = waits ? "waiting on" : info.getLockOwnerName() == null ? "parking to wait for" : "waiting to lock";
                text.append(lockLine(verb, info.getLockInfo()));
                if (!waits && info.getLockOwnerName() != null) {
                    text.append(String.format(" owned by \"%s\" t@%d", info.getLockOwnerName(), info.getLockOwnerId()));
                }
                text.append('\n');
            }
            for (MonitorInfo monitor : info.getLockedMonitors()) {
                if (monitor.getLockedStackDepth() == depth) {
                    text.append(lockLine("locked", monitor)).append('\n');
                }
            }
        }
        text.append("\n   Locked ownable synchronizers:\n");
        for (LockInfo lock : info.getLockedSynchronizers()) {
            text.append(lockLine("locked", lock)).append('\n');
        }
        return text.append(info.getLockedSynchronizers().length == 0 ? "\t- None\n\n" : "\n").toString();
    }

    private static String lockLine(String verb, LockInfo lock) {
        return String.format("\t- %s <%x> (a %s)", verb, lock.getIdentityHashCode(), lock.getClassName());
    }
}
