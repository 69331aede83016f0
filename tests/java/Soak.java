import java.io.IOException;
import java.io.InputStream;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntUnaryOperator;

/**
 * A JVM that never rests: it mounts, compiles, deoptimises, unloads and collects.
 *
 * <p>Its legal stacks can be read from this file. Every call is on a line that names its callee, and
 * no method calls itself, so a frame that is missing, doubled or out of place breaks that rule.
 */
public final class Soak {
    static final int PARKED = 40;
    static final int BUSY = 6;

    static volatile IntUnaryOperator work;

    public static void main(String[] args) throws Exception {
        work = reload();
        for (int i = 0; i < PARKED; i++) {
            Thread parked = Thread.ofVirtual().name("parked-" + i).start(new Parked());
            Fixture.await(parked, Thread.State.WAITING);
        }
        for (int i = 0; i < BUSY; i++) {
            Thread.ofVirtual().name("busy-" + i).start(new Busy());
        }
        Thread.ofPlatform().name("busy-platform").start(new Busy());
        Thread.ofPlatform().name("churn").start(Fixture.unchecked(() -> {
            while (true) {
                Thread.sleep(700);
                work = reload();
            }
        }));
        Fixture.ready();
    }

    /** A fresh copy of Work, which starts in the interpreter again and lets the last be unloaded. */
    static IntUnaryOperator reload() throws ReflectiveOperationException {
        ClassLoader loader = new ClassLoader(Soak.class.getClassLoader()) {
            @Override
            protected Class<?> loadClass(String name, boolean link) throws ClassNotFoundException {
                if (!name.startsWith("Soak$Work")) {
                    return super.loadClass(name, link);
                }
                try (InputStream file = getResourceAsStream(name + ".class")) {
                    byte[] bytes = file.readAllBytes();
                    return defineClass(name, bytes, 0, bytes.length);
                } catch (IOException error) {
                    throw new ClassNotFoundException(name, error);
                }
            }
        };
        return (IntUnaryOperator) loader.loadClass("Soak$Work").getConstructor().newInstance();
    }

    static final class Parked implements Runnable {
        @Override
        public void run() {
            rest(new int[8]);
        }

        static void rest(int[] kept) {
            while (kept[0] == 0) {
                LockSupport.park();
            }
        }
    }

    static final class Busy implements Runnable {
        @Override
        public void run() {
            for (int round = 0; ; round++) {
                work.applyAsInt(round);
            }
        }
    }

    public static final class Work implements IntUnaryOperator {
        private final Object[] kept = new Object[2048];
        private final Step[] steps = {new Left(), new Right(), new Middle()};
        private int calls;

        interface Step {
            int take(Work work, int n);
        }

        static final class Left implements Step {
            @Override
            public int take(Work work, int n) {
                return work.allocate(n) + 1;
            }
        }

        static final class Right implements Step {
            @Override
            public int take(Work work, int n) {
                return work.manyArguments(n, 1L, 2.0, 3, 4, 5, 6, 7, 8, work) + 2;
            }
        }

        static final class Middle implements Step {
            @Override
            public int take(Work work, int n) {
                return work.recover(n) + 3;
            }
        }

        @Override
        public int applyAsInt(int round) {
            int sum = 0;
            for (int i = 0; i < 300; i++) {
                sum += dispatch(round + i);
            }
            return sum + loop(round);
        }

        /** The third kind of step comes late, when the code has been compiled for two. */
        int dispatch(int n) {
            Step step = steps[Math.floorMod(n, ++calls > 60_000 ? 3 : 2)];
            return step.take(this, n);
        }

        int allocate(int n) {
            int[] fresh = new int[16 + (n & 255)];
            int[] copy = new int[fresh.length];
            System.arraycopy(fresh, 0, copy, 0, fresh.length);
            kept[calls & 2047] = copy;
            return n % 64 == 0 ? pause(n) : leaf(n);
        }

        int manyArguments(int a, long b, double c, int d, int e, int f, int g, int h, int i, Work w) {
            if (a % 61 == 0) {
                return pause(a) + (int) (b + c) + d + e + f + g + h + i;
            }
            return w.locked(a);
        }

        int locked(int n) {
            synchronized (steps[n & 1]) {
                return leaf(n) + (n % 32 == 1 ? (int) System.nanoTime() : 0);
            }
        }

        int recover(int n) {
            try {
                return fail(n);
            } catch (ArithmeticException expected) {
                return leaf(n);
            }
        }

        int fail(int n) {
            return 1000 / (n & 127);
        }

        int pause(int n) {
            if (n % 5 == 0) {
                LockSupport.parkNanos(20_000);
            } else {
                Thread.yield();
            }
            return n;
        }

        /** Long enough to be replaced on the stack. */
        int loop(int n) {
            int sum = 0;
            for (int i = 0; i < (n % 16 == 0 ? 30_000 : 10); i++) {
                sum += leaf(i);
            }
            return sum;
        }

        int leaf(int n) {
            return n * 31 ^ n >>> 3;
        }
    }
}
