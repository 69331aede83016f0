import static java.lang.Thread.State.BLOCKED;
import static java.lang.Thread.State.TERMINATED;
import static java.lang.Thread.State.TIMED_WAITING;
import static java.lang.Thread.State.WAITING;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.lang.ref.Reference;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Threads and objects with known contents. The argument is the path of the library built from exhibits.c.
 */
public final class Exhibits {
    private static final int WORKERS = 60;
    private static final Duration AGES = Duration.ofDays(365);
    private static final List<Object> KEPT = new ArrayList<>();

    static class Parcel {
        long serial = -1234567890123L;
    }

    static final class Order extends Parcel {
        static int made = 2;
        boolean paid = true;
        byte flags = -2;
        char grade = 'é';
        short shelf = -300;
        int quantity = 42;
        float weight = 0.1f;
        double price = 19.99;
        String customer;
        String note = "線".repeat(5000);
        int[] codes = {1, -2, 3};
        long[] large = new long[200_000];
        Object[] mixed = {"first", null, this};
        Order next;
        Object nothing;
        Class<?> kind = Order.class;

        Order(String customer) {
            this.customer = customer;
            large[large.length - 1] = 77;
        }
    }

    /** What only a JNI local reference keeps alive. */
    static final class Receipt {}

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        System.load(args[0]);
        holders();
        workers();
        locks();
        scope();
        origins();
        start("deep", WAITING, () -> recurse(1500));
        start("ended", TERMINATED, () -> {});
        Fixture.track(Thread.ofVirtual().name("unstarted").unstarted(Fixture::parkForever));
        start("</script><script>document.title='owned'</script>;\"\\ é線🧵", WAITING, Fixture::parkForever);
        Fixture.on("dump", Exhibits::dump);
        // jcmd can't write these as JSON, so they come on request.
        Fixture.on("escapes", () -> start("\u001b[2J\n#1 \"forged\"\u009b\u202e\0", WAITING, renamed(true)::run).threadId());
        Fixture.ready();
    }

    private static Thread start(String name, Thread.State rest, Fixture.Task task) {
        Thread thread = Thread.ofVirtual().name(name).start(Fixture.unchecked(task));
        return Fixture.await(Fixture.track(thread), rest);
    }

    private static void holders() {
        start("holder", WAITING, () -> hold("Ada", Fixture::parkForever));
        start("pinned-holder", WAITING, () -> hold("Grace", Exhibits::throughNative));
        Fixture.await(Thread.ofPlatform().name("platform-holder").start(() -> hold("Edsger", Fixture::parkForever)), WAITING);
    }

    private static void hold(String customer, Runnable rest) {
        Order order = new Order(customer);
        order.next = new Order(customer + "'s friend");
        order.next.next = order;
        long pointer = 0x7e57_0000_1234L;
        rest.run();
        order.serial = pointer;
        Reference.reachabilityFence(List.of(order, customer));
    }

    /** Makes a {@link Receipt}, and calls {@link #rest}. */
    private static native void throughNative();

    private static void rest() {
        Fixture.parkForever();
    }

    private static void recurse(int depth) {
        if (depth == 0) {
            Fixture.parkForever();
        }
        recurse(depth - 1);
    }

    private static void workers() {
        var queue = new LinkedBlockingQueue<String>();
        var named = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("worker-", 0).factory());
        for (int i = 0; i < WORKERS; i++) {
            submit(named, WAITING, () -> serve(queue));
        }
        submit(Executors.newVirtualThreadPerTaskExecutor(), TIMED_WAITING, () -> Thread.sleep(AGES));
        submit(Executors.newFixedThreadPool(1), TIMED_WAITING, () -> Thread.sleep(AGES));
    }

    private static void serve(LinkedBlockingQueue<String> queue) throws InterruptedException {
        queue.take();
    }

    private static void submit(ExecutorService executor, Thread.State rest, Fixture.Task task) {
        var started = new CompletableFuture<Thread>();
        executor.submit(Fixture.unchecked(() -> {
            started.complete(Thread.currentThread());
            task.run();
        }));
        Fixture.await(Fixture.track(started.join()), rest);
        KEPT.add(executor);
    }

    /** Two of these threads deadlock. */
    private static void locks() {
        Object outer = new Object(), inner = new StringBuilder(), signal = new Object();
        start("monitor-owner", TIMED_WAITING, () -> {
            synchronized (outer) {
                synchronized (inner) {
                    Thread.sleep(AGES);
                }
            }
        });
        start("monitor-blocked", BLOCKED, () -> {
            synchronized (outer) {
                Fixture.parkForever();
            }
        });
        start("monitor-wait", WAITING, () -> {
            synchronized (signal) {
                while (true) {
                    signal.wait();
                }
            }
        });
        ReentrantLock first = new ReentrantLock(), second = new ReentrantLock();
        var go = new CompletableFuture<Void>();
        start("left", WAITING, () -> {
            first.lock();
            go.join();
            second.lock();
        });
        start("right", WAITING, () -> {
            second.lock();
            first.lock();
        });
        go.complete(null);
        Fixture.await(second::hasQueuedThreads);
    }

    /** By reflection, because the preview API differs between JDK 21 and 25. */
    private static void scope() {
        var forked = new CompletableFuture<Thread>();
        start("scope-owner", WAITING, () -> {
            Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
            Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
            type.getMethod("fork", Callable.class).invoke(scope, Executors.callable(() -> {
                forked.complete(Thread.currentThread());
                Fixture.parkForever();
            }));
            type.getMethod("join").invoke(scope);
        });
        Fixture.await(Fixture.track(forked.join()), WAITING);
    }

    /** Frames that a stack trace prints with a module or a loader. */
    private static void origins() throws Exception {
        var proxy = (Runnable) Proxy.newProxyInstance(Exhibits.class.getClassLoader(), new Class<?>[] {Runnable.class},
                (self, method, arguments) -> Fixture.class.getDeclaredMethod("parkForever").invoke(null));
        start("proxy", WAITING, proxy::run);
        start("plugin", WAITING, renamed(false)::run);
    }

    /** A pattern for {@link #renamed}. */
    public static final class Plugin_______ implements java.util.function.Consumer<Runnable> {
        @Override
        public void accept(Runnable rest) {
            method_______(rest);
        }

        private static void method_______(Runnable rest) {
            rest.run();
        }
    }

    /** Parks in a class, a method and a file whose names Java's source could not spell. */
    @SuppressWarnings("unchecked")
    private static Runnable renamed(boolean escapes) throws Exception {
        String pattern;
        try (var file = Exhibits.class.getResourceAsStream("Exhibits$Plugin_______.class")) {
            pattern = new String(file.readAllBytes(), ISO_8859_1);
        }
        // Each name is as long as the one that it replaces.
        byte[] bytes = pattern
                .replace("Plugin_______", escapes ? "\u001b]0:owned\u0007\n 9" : "<img src=x>\"'")
                .replace("method_______", escapes ? "\u001bc31m\r\nred 99" : "wait (for it)")
                .replace("Exhibits.java", "</script>;.kt")
                .getBytes(ISO_8859_1);
        var loader = new ClassLoader("plugins", null) {
            final Class<?> defined = defineClass(null, bytes, 0, bytes.length);
        };
        var plugin = (java.util.function.Consumer<Runnable>) loader.defined.getConstructor().newInstance();
        return () -> plugin.accept(Fixture::parkForever);
    }

    /** OpenJ9 has the code behind {@code Thread.dump_to_file}, but its jcmd lacks the command. */
    private static String dump() throws Exception {
        Class<?> dumper = Class.forName("jdk.internal.vm.ThreadDumper");
        dumper.getMethod("dumpThreadsToJson", String.class, boolean.class).invoke(null, "threads.json", true);
        dumper.getMethod("dumpThreads", String.class, boolean.class).invoke(null, "threads.txt", true);
        return "written";
    }
}
