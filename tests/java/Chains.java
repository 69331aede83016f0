import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;

/** Chains of futures that are pending. The argument names the scene. */
public class Chains {
    static final Map<Integer, CompletableFuture<String>> REPLIES = new ConcurrentHashMap<>();
    static final List<Object> KEPT = new ArrayList<>();

    static final class Renderer implements Function<Integer, String> {
        @Override
        public String apply(Integer number) {
            return "page " + number; // Renderer.apply
        }
    }

    static int parse(String reply) {
        return reply.length(); // parse
    }

    static CompletableFuture<String> request(int number) {
        return REPLIES.computeIfAbsent(number, it -> new CompletableFuture<>());
    }

    static void unanswered() {
        for (int number = 0; number < 100; number++) {
            String customer = "customer-" + number;
            request(number).thenApply(Chains::parse).thenApply(new Renderer()).thenAccept(page -> KEPT.add(customer + page)); // store
        }
    }

    static String compute(CountDownLatch started) {
        started.countDown();
        Fixture.parkForever();
        return "";
    }

    static void shapes() throws Exception {
        ExecutorService single = Executors.newSingleThreadExecutor(task -> new Thread(task, "single"));
        CountDownLatch started = new CountDownLatch(1);
        CompletableFuture.supplyAsync(() -> compute(started), single).thenApply(String::trim);
        started.await();
        CompletableFuture.supplyAsync(Thread::currentThread, single).thenApply(Thread::getName);
        request(1).thenApply(String::toUpperCase).thenCombine(request(2), String::concat).thenApply(Chains::parse);
        request(3).thenApply(String::isEmpty);
        request(3).complete("done");
        // Nothing refers to this one.
        new CompletableFuture<String>().thenApply(String::hashCode);
        Function<String, Integer> function = Chains::parse;
        KEPT.add(function);
    }

    static void extremes() {
        CompletableFuture<String> last = request(1);
        for (int count = Integer.getInteger("count"); count > 0; count--) {
            last = last.thenApply(String::trim);
        }
        CompletableFuture<String> start = new CompletableFuture<>();
        CompletableFuture<String> ring = start.thenCompose(it -> request(2));
        REPLIES.put(2, ring.thenApply(String::intern));
        start.complete("");
    }

    static CompletableFuture<String> forgetful() {
        CompletableFuture<String> reply = new CompletableFuture<>();
        KEPT.add("sent");
        return reply;
    }

    static void dropped() {
        new Thread(() -> forgetful().thenApply(Chains::parse).join(), "victim").start();
    }

    static void waitsForEver() {
        new Thread(() -> new CompletableFuture<String>().join()).start();
        new Thread(() -> request(1).thenApply(Chains::parse).join()).start();
    }

    static void either() {
        new Thread(() -> request(1).applyToEither(request(2), Chains::parse).join()).start();
    }

    static void race() {
        CompletableFuture<Void> slow = CompletableFuture.runAsync(Fixture::parkForever);
        new Thread(() -> CompletableFuture.anyOf(slow, request(1)).join(), "racer").start();
    }

    /** The JDK has a stage of its own behind the end of each child process. */
    static void child() throws Exception {
        KEPT.add(new ProcessBuilder("cat").start());
    }

    static void finished() {
        request(1).thenApply(Chains::parse);
        request(1).complete("done");
        new Thread(() -> forgetful().join(), "victim").start();
    }

    static final byte[] BALLAST = new byte[Integer.getInteger("ballast", 0) << 20];

    public static void main(String[] arguments) throws Exception {
        Chains.class.getDeclaredMethod(arguments[0]).invoke(null);
        Fixture.ready();
    }
}
