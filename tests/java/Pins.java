/** One virtual thread for each way of being pinned. The argument is woven.c's library. */
public final class Pins {
    static final class Slow {
        static {
            Fixture.parkForever();
        }

        static void touch() {}
    }

    static void inMonitor() {
        synchronized (Pins.class) {
            beneathPin();
        }
    }

    static void inCriticalSection() throws ReflectiveOperationException {
        Class.forName("jdk.internal.vm.Continuation").getMethod("pin").invoke(null);
        beneathPin();
    }

    static void beneathPin() {
        Fixture.parkForever();
    }

    static void start(String name, Fixture.Task task) {
        Thread thread = Thread.ofVirtual().name(name).start(Fixture.unchecked(task));
        Fixture.await(Fixture.track(thread), Thread.State.WAITING);
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        System.load(args[0]);
        start("monitor", Pins::inMonitor);
        start("initialiser", Slow::touch);
        start("critical", Pins::inCriticalSection);
        start("free", Pins::beneathPin);
        Woven.start(Thread.ofVirtual(), "native", () -> Woven.inner(Woven.Ending.REST.ordinal()));
        Fixture.await(() -> Woven.resting() == 1);
        Fixture.ready();
    }
}
