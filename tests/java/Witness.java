import java.util.concurrent.locks.LockSupport;

/** A frame whose local variable is the only reference to an object that says whose it is. */
final class Witness {
    private Witness() {}

    /** Parks for good, with "witness of" and the thread's name in the variable {@code text}. */
    static void hold() {
        String text = "witness of ".concat(Thread.currentThread().getName());
        while (!text.isEmpty()) {
            LockSupport.park();
        }
    }
}
