import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** A small shop with a deadlock and a leak, for the recipes of the Python API. */
public final class Till {
    record Customer(String name, float discount) { }

    record Order(Customer customer, List<String> items, int[] prices) { }

    static final class Session {
        final byte[] basket = new byte[10_000];
        boolean expired;
    }

    static final Map<String, Session> SESSIONS = new HashMap<>();
    static final ReentrantLock STOCK = new ReentrantLock();
    static final ReentrantLock LEDGER = new ReentrantLock();
    static final ThreadLocal<String> BUYER = new ThreadLocal<>();
    static final CountDownLatch BOTH = new CountDownLatch(2);

    static Order pay(Order order, ReentrantLock first, ReentrantLock second) throws InterruptedException {
        BUYER.set(order.customer().name());
        first.lock();
        BOTH.countDown();
        BOTH.await();
        second.lock();
        return order;
    }

    static Thread start(String name, ReentrantLock first, ReentrantLock second) {
        Order order = new Order(new Customer(name, 0.1f), List.of("tea", "milk"), new int[] {250, 120});
        return Thread.ofVirtual().name("checkout").start(Fixture.unchecked(() -> pay(order, first, second)));
    }

    public static void main(String[] args) {
        for (int i = 0; i < 1000; i++) {
            SESSIONS.computeIfAbsent("s" + i, key -> new Session()).expired = i % 10 != 0;
        }
        Fixture.track(start("first", STOCK, LEDGER));
        Fixture.track(start("second", LEDGER, STOCK));
        Fixture.await(() -> STOCK.hasQueuedThreads() && LEDGER.hasQueuedThreads());
        Fixture.ready();
    }
}
