import java.util.Locale;

/** Threads that go Java → C → Java → C. The argument is the path of the library built from woven.c. */
public class Woven {
    /** What the innermost C function does. */
    enum Ending { REST, SIGNAL, SIGNAL_STACK, SMASH, SEGV, NULL_CALL, ABORT, OVERFLOW }

    static native void outer(int ending);

    static native void inner(int ending);

    static native int resting();

    static native void startForeignThread(int stackSize);

    static native void crashForeignThread();

    static void enter(Ending ending) {
        outer(ending.ordinal());
    }

    static void callback(int ending) {
        inner(ending);
    }

    static Thread start(Thread.Builder builder, String name, Runnable task) {
        return Fixture.track(builder.name(name).start(task));
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        System.load(args[0]);
        for (Ending ending : Ending.values()) {
            String name = ending.name().toLowerCase(Locale.ROOT);
            if (ending.compareTo(Ending.SEGV) < 0) {
                start(Thread.ofVirtual(), name, () -> enter(ending));
            } else {
                Fixture.on(name, () -> start(Thread.ofVirtual(), name, () -> enter(ending)));
            }
        }
        Fixture.on("foreign", () -> start(Thread.ofPlatform(), "joiner", Woven::crashForeignThread));
        start(Thread.ofPlatform(), "platform", () -> enter(Ending.REST));
        Fixture.await(start(Thread.ofVirtual(), "unmounted", Fixture::parkForever), Thread.State.WAITING);
        startForeignThread(300 * 1024);
        Fixture.await(() -> resting() == 6);
        Fixture.ready();
    }
}
