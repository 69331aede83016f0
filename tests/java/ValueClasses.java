import java.util.concurrent.locks.LockSupport;

/** Value classes, which JDK 28 keeps flat in fields and arrays, and passes as their fields. */
public class ValueClasses {
    value record Point(short x, short y) {}

    value record Label(String text) {}

    value record Marked(Byte mark, short size) {}

    value record Wide(long a, long b, long c, long d, long e, long f, long g, long h) {}

    value record Line(Wide from, Label label) {}

    static final class Holder {
        Integer count = 1234567;
        Integer absent = null;
        Point point = new Point((short) 3, (short) -4);
        Marked marked = new Marked((byte) 7, (short) 9);
        Label label = new Label(fresh("in a flat field"));
        Line line = new Line(wide(10), new Label("nested"));
        Label[] labels = {new Label(fresh("in a flat array")), null};
        Point[] points = {point, point, point};
        String[] plain = {"plain"};
        long last = -1;
    }

    static volatile boolean parks;

    static String fresh(String text) {
        return new String(text.toCharArray());
    }

    static Wide wide(long first) {
        return new Wide(first, first + 1, first + 2, first + 3, first + 4, first + 5, first + 6, first + 7);
    }

    static void hold() {
        Holder holder = new Holder();
        while (holder.last != 0) {
            LockSupport.park();
        }
    }

    /** Compiled, and called with references, it extends its frame to unpack them. */
    static long takesFields(Wide left, Wide right, int depth) {
        if (depth > 0) {
            return passesReferences(left, right, depth - 1) + left.a() + right.h();
        }
        rest();
        return left.b();
    }

    /** Apart and interpreted, so that its first park deoptimises no caller. */
    static void rest() {
        while (parks) {
            LockSupport.park();
        }
    }

    /** The test keeps this in the interpreter, which passes references. */
    static long passesReferences(Wide left, Wide right, int depth) {
        return takesFields(right, left, depth) + 1;
    }

    public static void main(String[] args) {
        for (int round = 0; round < 30_000; round++) {
            takesFields(wide(round), wide(1), 2);
        }
        parks = true;
        Runnable descend = () -> takesFields(wide(100), wide(200), 3);
        start(Thread.ofVirtual().name("holder"), ValueClasses::hold);
        start(Thread.ofVirtual().name("extended"), descend);
        start(Thread.ofPlatform().name("extended-platform"), descend);
        Fixture.ready();
    }

    static void start(Thread.Builder builder, Runnable task) {
        Fixture.await(Fixture.track(builder.start(task)), Thread.State.WAITING);
    }
}
