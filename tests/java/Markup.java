import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** A deadlock and a full pool, whose names, SQL and requests are markup, quotes and escape codes. */
public final class Markup {
    private static final ThreadLocal<String> REQUEST = new ThreadLocal<>();
    private static final ThreadLocal<String> PASSWORD = new ThreadLocal<>();
    private static final CountDownLatch BOTH_HOLD = new CountDownLatch(2);

    public static void main(String[] args) throws Exception {
        Shop.silenceLogs();
        var first = new ReentrantLock();
        var second = new ReentrantLock();
        Cast.virtual("</script></pre><img src=x onerror=alert(1)> &amp; say \"hi\" \\", () -> cross(first, second));
        Cast.platform("\u001b[2J\n#1 \"forged\"\u202eİ" + "🧵".repeat(40), () -> cross(second, first));
        Fixture.await(() -> first.hasQueuedThreads() && second.hasQueuedThreads());

        var pool = Shop.hikari(1);
        Thread holder = Cast.virtual("holder", () -> {
            REQUEST.set("<b>trace-1</b>\u001b[0m\t\"#1\"");
            PASSWORD.set("hunter2");
            try (var connection = pool.getConnection()) {
                connection.prepareStatement("call nap(1000000) /* <i>card-4111</i> \"#1\" */").execute();
            }
        });
        Fixture.await(() -> Fixture.isIn(holder, "nap"));
        Cast.several(3, "borrower", () -> {
            REQUEST.set("trace-of-" + Thread.currentThread().threadId());
            pool.getConnection().close();
        });
        Fixture.await(() -> pool.getHikariPoolMXBean().getThreadsAwaitingConnection() == 3);
        Fixture.ready();
    }

    private static void cross(ReentrantLock held, ReentrantLock wanted) throws InterruptedException {
        held.lock();
        BOTH_HOLD.countDown();
        BOTH_HOLD.await();
        wanted.lock();
    }
}
