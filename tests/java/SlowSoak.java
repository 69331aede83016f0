/** Soak for an emulator, where its timer would replace the code long before any of it was compiled. */
public final class SlowSoak {
    public static void main(String[] args) throws Exception {
        Fixture.on("reload", () -> {
            Thread.getAllStackTraces().keySet().forEach(SlowSoak::endTimer);
            return Soak.work = Soak.reload();
        });
        Soak.main(args);
    }

    private static void endTimer(Thread thread) {
        if (thread.getName().equals("churn")) {
            thread.setUncaughtExceptionHandler((ended, error) -> {});
            thread.interrupt();
        }
    }
}
