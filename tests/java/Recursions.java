/** Threads at the bottom of recursions. The arguments are the depth in frames, and the number of threads. */
public final class Recursions {
    static void ping(Object shared, int depth) {
        if (depth <= 0) {
            Fixture.parkForever();
        }
        synchronized (shared) {
            pong(shared, depth - 1);
        }
    }

    static void pong(Object shared, int depth) {
        ping(shared, depth - 1);
    }

    /** Goes left or right in an order that has no period. */
    static void wander(int depth) {
        if (depth == 0) {
            Fixture.parkForever();
        } else if (Integer.bitCount(depth) % 2 == 0) {
            wander(depth - 1);
        } else {
            wander(depth - 1);
        }
    }

    static void start(Thread.Builder builder, Runnable task) {
        Fixture.await(builder.start(task), Thread.State.WAITING);
    }

    public static void main(String[] args) {
        int depth = Integer.parseInt(args[0]);
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            start(Thread.ofVirtual().name("mutual-" + i), () -> ping(new Object(), depth));
        }
        start(Thread.ofVirtual().name("irregular"), () -> wander(depth));
        start(Thread.ofPlatform().name("platform"), () -> ping(new Object(), depth));
        Fixture.ready();
    }
}
