import static java.lang.Thread.State.BLOCKED;
import static java.lang.Thread.State.TIMED_WAITING;
import static java.lang.Thread.State.WAITING;

import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;

/** Platform threads of every common shape, all at rest, for the JDKs that have no virtual ones. */
public final class PlatformShapes {
    /** Three classes make the call in the leaf megamorphic, so a fourth doesn't deoptimise it. */
    private static final Runnable[] IDLE = {() -> {}, () -> {}, () -> {}};

    public static void main(String[] args) throws Exception {
        start("parked", WAITING, Fixture::parkForever);
        start("queue-take", WAITING, new LinkedBlockingQueue<String>()::take);
        start("caf\u00e9 \u7dda\u7a0b \ud83e\uddf5", WAITING, Fixture::parkForever);
        start("deep", WAITING, () -> recurse(1500));
        start("stream", WAITING, () -> IntStream.range(0, 3).boxed().forEach(n -> Fixture.parkForever()));
        Method method = Fixture.class.getDeclaredMethod("parkForever");
        start("reflection", WAITING, () -> method.invoke(null));

        Object held = new Object();
        start("monitor-owner", TIMED_WAITING, () -> {
            synchronized (held) {
                Thread.sleep(Long.MAX_VALUE);
            }
        });
        start("monitor-blocked", BLOCKED, () -> {
            synchronized (held) {
                Fixture.parkForever();
            }
        });
        start("monitor-wait", WAITING, () -> {
            synchronized (method) {
                while (true) {
                    method.wait();
                }
            }
        });

        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Thread acceptor = new Thread(Fixture.unchecked(server::accept), "accepting");
        acceptor.start();
        Fixture.await(() -> Fixture.isIn(acceptor, "accept"));

        for (int i = 0; i < 30_000; i++) {
            optimised(IDLE[i % 3], i);
        }
        start("platform-compiled", WAITING, () -> optimised(Fixture::parkForever, 1));
        start("witness", WAITING, Witness::hold);
        Churn.offer();
        Fixture.ready();
    }

    private static void start(String name, Thread.State rest, Fixture.Task task) {
        Thread thread = new Thread(Fixture.unchecked(task), name);
        thread.start();
        Fixture.await(thread, rest);
    }

    private static void recurse(int depth) {
        if (depth == 0) {
            Fixture.parkForever();
        } else {
            recurse(depth - 1);
        }
    }

    private static int optimised(Runnable leaf, int value) {
        return inner(leaf, value + 1) * 3;
    }

    private static int inner(Runnable leaf, int value) {
        leaf.run();
        return value;
    }
}
