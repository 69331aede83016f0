/** A virtual thread that stays on its carrier only because it never waits. */
public class Spinner {
    static volatile boolean spins;

    public static void main(String[] args) {
        Thread.ofVirtual().name("spinner").start(() -> {
            while (true) {
                spins = true;
            }
        });
        Fixture.await(() -> spins);
        Fixture.ready();
    }
}
