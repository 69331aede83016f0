/** A thread that rests in compiled code whose objects C2 has taken apart, and whose arguments it has not changed. */
public final class Apart {
    static class Base {
        byte flag;
        String label;
    }

    /** Its fields lie in another order than they are declared in. */
    static final class Box extends Base {
        int first;
        long wide;
        short little;
        int second;
        double real;
        Box inner;
    }

    static volatile boolean rests;

    static void rest() {
        if (rests) {
            Fixture.parkForever();
        }
    }

    static long work(int seed, String label, long big, double real, int fourth, int fifth, int changed) {
        Box box = new Box();
        box.flag = (byte) seed;
        box.label = label;
        box.first = seed + 1;
        box.wide = big;
        box.little = -2;
        box.second = seed + 2;
        box.real = real;
        Box inner = new Box();
        inner.first = 99;
        box.inner = inner;
        int[] pair = {seed, -seed};
        changed++;
        rest();
        return box.flag + box.label.length() + box.first + box.wide + box.little + box.second + (long) box.real
            + box.inner.first + pair[0] * pair[1] + fourth + fifth + changed;
    }

    static long call(int seed) {
        return work(seed, "boxed", 1L << 40, 2.5, 4, 5, 6) + 1;
    }

    public static void main(String[] args) {
        for (int i = 0; i < 30_000; i++) {
            call(i);
        }
        rests = true;
        Fixture.await(Fixture.track(Thread.ofVirtual().name("apart").start(() -> call(10))), Thread.State.WAITING);
        Fixture.ready();
    }
}
