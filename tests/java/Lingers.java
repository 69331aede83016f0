import java.util.concurrent.Executors;

/** `main` ends, and forgets to shut its executor down. The harness's usual thread would keep the JVM alive too. */
public final class Lingers {
    public static void main(String[] args) throws Exception {
        var watchdog = new Thread(() -> {
            try {
                System.in.read();
            } catch (java.io.IOException closed) {
                // The test has ended.
            }
            Runtime.getRuntime().halt(0);
        });
        watchdog.setDaemon(true);
        watchdog.start();
        Executors.newFixedThreadPool(1, task -> new Thread(task, "cause")).submit(() -> {}).get();
        System.out.println("@@ ready");
    }
}
