import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads with variables to look at: "waiter" is unmounted, "holder" rests in C, and "clerk" is a platform thread.
 * The arguments are the library built from checkout.c, and how many idle threads to add.
 */
public final class Checkout {
    enum Status { OPEN, PAID }

    record Item(String sku, int quantity) {}

    static final class Order {
        long serial = 9_000_000_001L;
        String customer = "Ada";
        Status status = Status.PAID;
        BigDecimal discount = new BigDecimal("0.15");
        List<Item> items = new ArrayList<>(List.of(new Item("tea", 2), new Item("cup", 1)));
        Map<String, Integer> tags = new LinkedHashMap<>();
        Order previous;
    }

    static final class Desk {
        String label = "front";

        void serve(Order order, int ticket, long since, double rate, char grade, boolean urgent) {
            String greeting = "hello " + order.customer;
            int[] counts = {3, 5, 8};
            Fixture.parkForever(); // The desk waits here.
            System.out.println(label + greeting + counts.length + order + ticket + since + rate + grade + urgent);
        }
    }

    static int opened = 7;

    static native long price(String sku);

    static native void hold(Order order, byte[] body);

    static native boolean resting();

    static native void through(Runnable task);

    static native int count(Order order, int rounds);

    static long total(Order order, boolean gross) {
        long cents = 0;
        for (int i = 0; i < order.items.size(); i++) {
            cents += price(order.items.get(i).sku()) * order.items.get(i).quantity();
        }
        return cents;
    }

    static Order order() {
        Order order = new Order();
        order.tags.put("gift wrap", 1);
        order.tags.put("a\"]b", 2);
        return order;
    }

    static void keep(Order order) {
        String reason = "audit";
        hold(order, "{\"paid\":true}".getBytes(StandardCharsets.UTF_8));
        System.out.println(reason + order);
    }

    static void outer(int depth) {
        through(() -> keep(order()));
        System.out.println(depth);
    }

    static Thread start(Thread.Builder builder, String name, Runnable task) {
        return Fixture.track(builder.name(name).start(task));
    }

    public static void main(String[] args) {
        System.load(args[0]);
        Runnable serve = () -> new Desk().serve(order(), -41, 1L << 40, 2.5, 'B', true);
        Fixture.await(start(Thread.ofVirtual(), "waiter", serve), Thread.State.WAITING);
        Fixture.await(start(Thread.ofPlatform(), "clerk with a long name", serve), Thread.State.WAITING);
        List<Thread> crowd = new ArrayList<>();
        for (int i = args.length > 1 ? Integer.parseInt(args[1]) : 0; i > 0; i--) {
            crowd.add(Thread.ofVirtual().start(Fixture::parkForever));
        }
        crowd.forEach(thread -> Fixture.await(thread, Thread.State.WAITING));
        start(Thread.ofVirtual(), "holder", () -> outer(12));
        Fixture.await(Checkout::resting);
        System.gc();
        Fixture.on("crash", () -> start(Thread.ofVirtual(), "checkout-7", () -> {
            Order order = order();
            order.items.add(new Item("Tea", 1));
            total(order, true);
        }));
        Fixture.on("step", () -> start(Thread.ofPlatform(), "stepper", () -> {
            while (true) {
                System.gc();
                count(order(), 1000);
                LockSupport.parkNanos(100_000_000);
            }
        }));
        Fixture.ready();
        System.out.println(crowd.size());
    }
}
