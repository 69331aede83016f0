/**
 * A virtual thread that goes round for ever, for a debugger to continue. In each round it takes a
 * SIGSEGV, renames itself, and calls the JVM's native function JVM_FreeMemory.
 */
public class Rounds {
    static volatile int[] absent;
    static long free;

    static void fault() {
        try {
            free += absent.length;
        } catch (NullPointerException expected) {
            free = 0;
        }
    }

    static void measure() {
        free = Runtime.getRuntime().freeMemory();
    }

    static void run() throws InterruptedException {
        for (int round = 0; ; round++) {
            fault();
            Thread.currentThread().setName("round-" + round);
            measure();
            Thread.sleep(10);
        }
    }

    public static void main(String[] args) {
        Thread thread = Thread.ofVirtual().start(Fixture.unchecked(Rounds::run));
        Fixture.await(() -> !thread.getName().isEmpty());
        Fixture.ready();
    }
}
