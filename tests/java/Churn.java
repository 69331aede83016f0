import java.util.Arrays;

/** Keeps the collector at work, on request, while a program's other threads stay as they are. */
final class Churn {
    /** Enough live objects that a collection takes a while. Replacing them leaves holes to close. */
    private static final Object[][] BALLAST = new Object[400][];

    /** Older than the threads. Each full collection frees one, so all that lies above must slide. */
    private static final Object[] SEDIMENT = new Object[20_000];

    private Churn() {}

    /** Adds the requests "churn", for collections as allocation causes them, and "churn-full". */
    static void offer() {
        Arrays.setAll(SEDIMENT, i -> new int[i % 8]);
        Fixture.on("churn", () -> start(false));
        Fixture.on("churn-full", () -> start(true));
    }

    private static String start(boolean full) {
        new Thread(() -> {
            for (int round = 0; ; round++) {
                Object[] row = new Object[200];
                for (int i = 0; i < row.length; i++) {
                    row[i] = new int[i % 8];
                }
                BALLAST[round * 7 % BALLAST.length] = row;
                if (full && round % 100 == 99) {
                    SEDIMENT[round / 100 % SEDIMENT.length] = null;
                    System.gc();
                }
            }
        }, "churn").start();
        return "churning";
    }
}
