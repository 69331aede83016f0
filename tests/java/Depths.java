/**
 * Platform threads with 4 MiB stacks: one shallow, one deep, and one that was deep and came back.
 * Given the path of the library built from depths.c, it also starts threads that the JVM doesn't know.
 */
public class Depths {
    static native void startForeignThreads();

    static int descend(int depth, boolean stay) {
        if (depth > 0) {
            return descend(depth - 1, stay) + 1;
        }
        if (stay) {
            Fixture.parkForever();
        }
        return 0;
    }

    static void start(String name, int depth, boolean stay) {
        Runnable task = () -> {
            descend(depth, stay);
            Fixture.parkForever();
        };
        Thread thread = new Thread(null, task, name, 4 << 20);
        thread.start();
        Fixture.await(thread, Thread.State.WAITING);
    }

    public static void main(String[] args) {
        start("shallow", 0, true);
        start("deep", 10_000, true);
        start("returned", 10_000, false);
        if (args.length > 0) {
            System.load(args[0]);
            startForeignThreads();
        }
        Fixture.on("start", () -> {
            start("late", 10_000, true);
            return "started";
        });
        Fixture.ready();
    }
}
