import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** A service whose threads lie among its data. The arguments are how many threads, and how many megabytes. */
public final class Customers {
    static final List<byte[]> DATA = new ArrayList<>();
    static final ThreadLocal<String> SESSION = new ThreadLocal<>();
    static final CountDownLatch REPLY = new CountDownLatch(1);

    /** The text is in no class's constants. */
    static String secret(String kind) {
        return "secret".toUpperCase() + "-" + kind;
    }

    static void serve(String card) throws InterruptedException {
        SESSION.set(secret("session"));
        byte[] request = secret("request").getBytes(StandardCharsets.UTF_8);
        synchronized (request) {
            REPLY.await();
        }
        System.out.println(card);
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "32");
        int threads = Integer.parseInt(args[0]), rows = Integer.parseInt(args[1]) * 1000 / threads;
        for (int i = 0; i < threads; i++) {
            for (int row = 0; row < rows; row++) {
                DATA.add(secret("row").repeat(100).getBytes(StandardCharsets.UTF_8));
            }
            Thread.Builder builder = i % 2 == 0 ? Thread.ofPlatform() : Thread.ofVirtual();
            Thread clerk = builder.name("clerk-" + i).start(Fixture.unchecked(() -> serve(secret("local"))));
            Fixture.await(Fixture.track(clerk), Thread.State.WAITING);
        }
        Fixture.ready();
    }
}
