import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * A test program's side of the harness. It compiles for Java 8, so that every JDK can run it.
 *
 * <p>The harness writes one request per line to standard input. Each reply is one line of standard
 * output that starts with "@@ ", which sets it apart from whatever the JVM prints. The JVM halts
 * when standard input closes, so it never outlives the test.
 */
final class Fixture {
    /** Code that may throw anything. */
    interface Task {
        void run() throws Exception;
    }

    private static final Queue<Thread> TRACKED = new ConcurrentLinkedQueue<>();
    private static final Map<String, Callable<?>> REQUESTS = new ConcurrentHashMap<>();
    private static final Thread CONTROL = new Thread(Fixture::answerRequests, "fixture-control");

    static {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        on("truth", Fixture::truth);
        on("gc", () -> {
            System.gc();
            return "collected";
        });
        CONTROL.start();
    }

    private Fixture() {}

    /** Adds a thread to the truth. Live platform threads are in it anyway. */
    static Thread track(Thread thread) {
        TRACKED.add(thread);
        return thread;
    }

    /** Answers a request of this name with the text of the handler's result. */
    static void on(String request, Callable<?> handler) {
        REQUESTS.put(request, handler);
    }

    /** Tells the harness that the program is ready, and parks the caller for good. */
    static void ready() {
        System.out.println("@@ ready");
        parkForever();
    }

    static void parkForever() {
        while (true) {
            LockSupport.park();
        }
    }

    static Runnable unchecked(Task task) {
        return () -> {
            try {
                task.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
    }

    /** Polls until the condition holds. Call it on a platform thread. */
    static void await(BooleanSupplier condition) {
        while (!condition.getAsBoolean()) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    static Thread await(Thread thread, Thread.State state) {
        await(() -> thread.getState() == state);
        return thread;
    }

    static boolean isIn(Thread thread, String method) {
        for (StackTraceElement frame : thread.getStackTrace()) {
            if (frame.getMethodName().equals(method)) {
                return true;
            }
        }
        return false;
    }

    private static void answerRequests() {
        try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in))) {
            for (String request; (request = requests.readLine()) != null; ) {
                System.out.println("@@ " + REQUESTS.get(request).call());
            }
        } catch (Exception error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    /** The JVM's own account of its threads, as a JSON array. */
    private static String truth() {
        Set<Thread> threads = new LinkedHashSet<>(TRACKED);
        threads.addAll(Thread.getAllStackTraces().keySet());
        List<String> records = new ArrayList<>();
        for (Thread thread : threads) {
            records.add(describe(thread));
        }
        return records.toString();
    }

    @SuppressWarnings("deprecation") // Thread.threadId() came with Java 19.
    private static String describe(Thread thread) {
        List<String> frames = new ArrayList<>();
        for (StackTraceElement frame : thread.getStackTrace()) {
            frames.add("{\"class\":" + quote(frame.getClassName())
                    + ",\"method\":" + quote(frame.getMethodName())
                    + ",\"file\":" + quote(frame.getFileName())
                    + ",\"line\":" + frame.getLineNumber() + "}");
        }
        return "{\"id\":" + thread.getId()
                + ",\"name\":" + quote(thread.getName())
                + ",\"virtual\":" + thread.getClass().getName().endsWith("VirtualThread")
                + ",\"state\":" + quote(thread.getState().name())
                + ",\"description\":" + quote(thread.toString())
                + ",\"steady\":" + isSteady(thread)
                + ",\"frames\":" + frames + "}";
    }

    /** Idle pool workers expire, the cleaner wakes on a timer, and the control thread is at work. */
    private static boolean isSteady(Thread thread) {
        boolean idleWorker = thread instanceof ForkJoinWorkerThread && isIn(thread, "awaitWork");
        return thread != CONTROL && !idleWorker && !thread.getName().equals("Common-Cleaner");
    }

    private static String quote(String text) {
        if (text == null) {
            return "null";
        }
        StringBuilder quoted = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ' || c > '~' || c == '"' || c == '\\') {
                quoted.append("\\u").append(Integer.toHexString(0x10000 | c).substring(1));
            } else {
                quoted.append(c);
            }
        }
        return quoted.append('"').toString();
    }
}
