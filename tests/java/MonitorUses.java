import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/**
 * One thread for each way to hold, enter or wait on a monitor. The arguments are the library of
 * monitors.c, and "virtual" or "platform".
 */
public final class MonitorUses {
    static class Door {
        synchronized void method() {
            Fixture.parkForever();
        }

        synchronized native void nativeMethod();
    }

    static final class Gate {
        static synchronized void staticMethod() {
            Fixture.parkForever();
        }

        static synchronized native void staticNativeMethod();
    }

    static final class Hatch {}

    private static Thread.Builder builder;

    static native void enter(Object object);

    static void block(Object object) {
        synchronized (object) {
            Fixture.parkForever();
        }
    }

    static void throughJni(Object object) {
        enter(object);
        Fixture.parkForever();
    }

    static void holdThenEnter(Object held, Door wanted) {
        synchronized (held) {
            wanted.method();
        }
    }

    static void await(Object object, long millis) throws InterruptedException {
        synchronized (object) {
            while (true) {
                object.wait(millis);
            }
        }
    }

    static void notifyAndKeep(Object object) {
        synchronized (object) {
            object.notify();
            Fixture.parkForever();
        }
    }

    /** Waiting for a class to be loaded or for a lock of the JDK's is not yet the state that is meant. */
    static Thread start(String name, Thread.State state, Fixture.Task task) throws InterruptedException {
        CountDownLatch running = new CountDownLatch(1);
        Thread thread = builder.name(name).start(Fixture.unchecked(() -> {
            running.countDown();
            task.run();
        }));
        running.await();
        Fixture.await(Fixture.track(thread), state);
        if (state == Thread.State.WAITING) {
            Fixture.await(() -> Fixture.isIn(thread, "parkForever") || Fixture.isIn(thread, "wait"));
        }
        return thread;
    }

    /** The VM's account of each platform thread, as JSON: its name, the classes that it has locked, and its owner. */
    static List<String> account() {
        ThreadInfo[] threads = ManagementFactory.getThreadMXBean().dumpAllThreads(true, false);
        return Arrays.stream(threads).map(thread -> "{\"name\":\"%s\",\"holds\":%s,\"owner\":\"%s\"}".formatted(
                thread.getThreadName(),
                Arrays.stream(thread.getLockedMonitors()).map(it -> '"' + it.getClassName() + '"').toList(),
                thread.getLockOwnerName() == null ? "" : thread.getLockOwnerName())).toList();
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "20");
        System.load(args[0]);
        builder = args[1].equals("virtual") ? Thread.ofVirtual() : Thread.ofPlatform();
        Door door = new Door();
        Door nativeDoor = new Door();
        Hatch hatch = new Hatch();
        Hatch jniHatch = new Hatch();
        Hatch bell = new Hatch();

        start("in-method", Thread.State.WAITING, door::method);
        start("in-block", Thread.State.WAITING, () -> block(hatch));
        start("in-native", Thread.State.WAITING, nativeDoor::nativeMethod);
        start("in-static-native", Thread.State.WAITING, Gate::staticNativeMethod);
        start("in-jni", Thread.State.WAITING, () -> throughJni(jniHatch));

        start("enters-method", Thread.State.BLOCKED, nativeDoor::method);
        start("enters-static", Thread.State.BLOCKED, Gate::staticMethod);
        start("enters-native", Thread.State.BLOCKED, door::nativeMethod);
        start("enters-block", Thread.State.BLOCKED, () -> block(jniHatch));
        start("enters-jni", Thread.State.BLOCKED, () -> throughJni(hatch));
        start("holds-and-enters", Thread.State.BLOCKED, () -> holdThenEnter(new Hatch(), door));

        start("waits", Thread.State.WAITING, () -> await(new Hatch(), 0));
        start("waits-timed", Thread.State.TIMED_WAITING, () -> await(new Hatch(), 86_400_000));
        Thread notified = start("notified", Thread.State.WAITING, () -> await(bell, 0));
        start("notifier", Thread.State.WAITING, () -> notifyAndKeep(bell));
        Fixture.await(notified, Thread.State.BLOCKED);

        Fixture.on("monitors", MonitorUses::account);
        Fixture.ready();
    }
}
