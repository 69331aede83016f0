/** Keeps the collector at work, on request, while a program's other threads stay as they are. */
final class Churn {
    /** Enough live objects that a collection takes a while. Replacing them leaves holes to close. */
    private static final Object[][] BALLAST = new Object[400][];

    private Churn() {}

    /** Adds the requests "churn", for collections as allocation causes them, and "churn-full". */
    static void offer() {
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
                    System.gc();
                }
            }
        }, "churn").start();
        return "churning";
    }
}
