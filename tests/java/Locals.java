import java.util.concurrent.locks.LockSupport;

/**
 * Threads that park with known values in their frames. The argument says how often each method runs first.
 *
 * <p>Every value is used after the park, which keeps it alive in compiled code, and comes from a volatile
 * field, which keeps it from being a constant there.
 */
public final class Locals {
    record Point(int x, int y) {}

    static final class Guard {}

    static volatile int seed = 7;
    static volatile boolean parks;
    static volatile Object sink;

    public static void main(String[] args) {
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
            outer(seed);
            guarded(new Guard());
            scan(new long[4]);
        }
        parks = true;
        start(Thread.ofVirtual(), "virtual", () -> outer(seed));
        start(Thread.ofPlatform(), "platform", () -> outer(seed));
        start(Thread.ofVirtual(), "guarded", () -> guarded(new Guard()));
        start(Thread.ofVirtual(), "scan", () -> scan(new long[] {1, 2, 3, 4, 5}));
        Fixture.ready();
    }

    static void start(Thread.Builder builder, String name, Runnable task) {
        Fixture.await(Fixture.track(builder.name(name).start(task)), Thread.State.WAITING);
    }

    static long outer(int n) {
        int count = -n;
        long big = n * 1_000_000_000_000L;
        double ratio = n / 8.0;
        float small = n / 4f;
        char letter = (char) ('a' + n);
        boolean flag = n > 0;
        String text = label(n);
        Point point = escape(new Point(n, n + 1));
        Object nothing = escape(null);
        Point scratch = new Point(n * 2, n * 3);
        int unused = n * 5;
        long sum = big + inner(n + 1, text);
        sink = text;
        sink = point;
        sink = nothing;
        return sum + count + big + (long) (ratio + small) + letter + (flag ? 1 : 0) + scratch.x() + scratch.y();
    }

    static int inner(int depth, String word) {
        pause();
        sink = word;
        return depth;
    }

    static void guarded(Guard guard) {
        synchronized (guard) {
            pause();
        }
    }

    /** A compiler may keep a pointer into the middle of the array across the call. */
    static long scan(long[] numbers) {
        long total = 0;
        for (int i = 0; i < numbers.length; i++) {
            total += numbers[i];
            pause();
            numbers[i] = total;
        }
        return total;
    }

    static String label(int n) {
        return new StringBuilder("grüße ").append(n).toString();
    }

    static <T> T escape(T value) {
        sink = value;
        return value;
    }

    static void pause() {
        while (parks) {
            LockSupport.park();
        }
    }
}
