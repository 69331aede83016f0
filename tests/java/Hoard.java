import java.lang.ref.WeakReference;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * Memory that is kept in known ways.
 *
 * <p>Arguments: the length of its linked list; and how many entries of four objects a second map has.
 */
public final class Hoard {
    static final class Order {
        final byte[] body = new byte[400];
    }

    static final class Last { }

    static final class Held { }

    static final class Faint { }

    static final class Dropped { }

    static final class Captured { }

    /** Two static fields lead to it, so neither keeps it alone. */
    static final class Services {
        final long[][] tables = new long[300][1000];
    }

    static final Map<Integer, Order> ORDERS = new HashMap<>();
    static final Map<Integer, Link> MANY = new HashMap<>();
    static Services services = new Services();
    static Object[] registry = {services};
    static Object chain;
    static WeakReference<Faint> faint;
    static volatile Object sink;
    static volatile long turns;
    static Object soft;

    static void leak() {
        byte[] buffer = new byte[4000];
        LockSupport.park();
        sink = buffer;
    }

    /** Only a compiled loop's variable keeps these. */
    static long spin() {
        List<Object> mine = new ArrayList<>(List.<Object>of(new byte[] {'O', 'N', 'L', 'Y', 'M', 'I', 'N', 'E'}));
        for (int i = 0; i < 5000; i++) {
            mine.add(new Held());
        }
        for (long sum = 0; ; ) {
            for (int i = 0; i < mine.size(); i++) {
                sum += mine.get(i) == sink ? 1 : 2;
            }
            if (sum < 0) {
                return sum;
            }
            turns++;
        }
    }

    static final class Mortal {
        final byte[] body = new byte[10_000];

        @Override
        @SuppressWarnings("removal")
        protected void finalize() {
            Fixture.parkForever();
        }
    }

    static void hold() {
        Held[] mine = {null, new Held()};
        LockSupport.park();
        sink = mine;
    }

    static final class Link {
        final Object next;

        Link(Object next) {
            this.next = next;
        }
    }

    /** The thread that runs this leaves words about that point at lists which have been freed. */
    static Object links(int count) {
        Object first = null;
        for (int i = 0; i < count; i++) {
            first = new Link(first);
        }
        turns++;
        return first;
    }

    public static void main(String[] args) {
        for (int i = 0; i < 20_000; i++) {
            ORDERS.put(i, new Order());
        }
        for (int i = Integer.parseInt(args[1]); i > 0; i--) {
            MANY.put(i, new Link(new int[1]));
        }
        chain = new Last();
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
            chain = new Link(chain);
        }
        for (int i = 0; i < 1000; i++) {
            Fixture.await(Thread.ofVirtual().name("leak").start(Hoard::leak), Thread.State.WAITING);
        }
        Fixture.await(Fixture.track(Thread.ofVirtual().name("holder").start(Hoard::hold)), Thread.State.WAITING);
        Fixture.on("drop", () -> {
            faint = new WeakReference<>(new Faint());
            sink = new Dropped();
            return sink = "dropped";
        });
        Fixture.on("spin", () -> {
            Thread.ofPlatform().start(Hoard::spin);
            Fixture.await(() -> turns > 50_000);
            return "spinning";
        });
        Fixture.on("churn", () -> {
            for (int i = 0; i < 2; i++) {
                Thread.ofPlatform().start(() -> {
                    while (true) {
                        sink = links(3000);
                    }
                });
            }
            Fixture.await(() -> turns > 2000);
            return "churning";
        });
        Fixture.on("spread", () -> {
            var pool = Executors.newSingleThreadExecutor();
            List<Object> futures = new ArrayList<>();
            for (int i = 0; i < 200_000; i++) {
                futures.add(pool.submit(Fixture::parkForever));
            }
            for (int i = 0; i < 500; i++) {
                new Mortal();
            }
            sink = futures;
            return soft = new SoftReference<>(new byte[6_000_000]);
        });
        Fixture.on("capture", () -> {
            Object last = new Captured();
            for (int i = 0; i < 20_000; i++) {
                last = (Supplier<String>) last::toString;
            }
            sink = last;
            return "captured";
        });
        Fixture.on("gulp", () -> sink = new byte[1 << 30]);
        Fixture.on("swell", () -> {
            List<Object> all = new LinkedList<>();
            for (Runtime runtime = Runtime.getRuntime(); runtime.totalMemory() - runtime.freeMemory() < 0.93 * runtime.maxMemory(); ) {
                all.add(new Held());
            }
            sink = all;
            System.gc();
            return "swollen";
        });
        Fixture.on("overflow", () -> {
            for (int i = ORDERS.size(); ; i++) {
                ORDERS.put(i, new Order());
            }
        });
        Fixture.ready();
    }
}
