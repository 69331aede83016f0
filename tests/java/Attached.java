import java.util.concurrent.atomic.AtomicLong;

/**
 * Starts and ends threads and takes signals all the time, so that an attach meets both. The request
 * "rounds" tells how far it has come. A signal that is lost or doubled ends it.
 */
public class Attached {
    private static final AtomicLong ROUNDS = new AtomicLong();

    static native void exchangeSignals();

    public static void main(String[] args) {
        System.load(args[0]);
        Fixture.on("rounds", ROUNDS::get);
        new Thread(Fixture.unchecked(() -> {
            while (true) {
                Thread thread = new Thread(Attached::exchangeSignals);
                thread.start();
                thread.join();
                ROUNDS.incrementAndGet();
            }
        })).start();
        Fixture.ready();
    }
}
