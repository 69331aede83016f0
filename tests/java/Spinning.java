/** A virtual thread that runs Java code for ever, so that its top frame is approximate. */
public final class Spinning {
    static volatile long turns;

    static void spin() {
        while (true) { turns++; }
    }

    public static void main(String[] args) throws Exception {
        Thread.ofVirtual().name("spinner").start(Spinning::spin);
        Fixture.await(() -> turns > 0);
        Fixture.ready();
    }
}
