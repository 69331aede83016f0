import java.util.concurrent.CountDownLatch;

/** A class initialiser wants a monitor, whose owner wants the class. From JDK 26 on that owner unmounts. */
public class InitialiserCycle {
    static final Object REGISTRY = new Object();
    static final CountDownLatch OWNED = new CountDownLatch(1);
    static final CountDownLatch INITIALISING = new CountDownLatch(1);

    static final class Config {
        static {
            INITIALISING.countDown();
            Fixture.unchecked(OWNED::await).run();
            synchronized (REGISTRY) {
                REGISTRY.notify();
            }
        }
    }

    static void own() throws InterruptedException {
        INITIALISING.await();
        synchronized (REGISTRY) {
            OWNED.countDown();
            useConfig();
        }
    }

    static void useConfig() {
        new Config();
    }

    static Thread virtual(String name, Fixture.Task task) {
        return Fixture.track(Thread.ofVirtual().name(name).start(Fixture.unchecked(task)));
    }

    public static void main(String[] args) {
        Thread owner = virtual("owner", InitialiserCycle::own);
        Fixture.await(virtual("initialiser", Config::new), Thread.State.BLOCKED);
        Fixture.await(() -> Fixture.isIn(owner, "useConfig"));
        Thread bystander = virtual("bystander", InitialiserCycle::useConfig);
        Fixture.await(() -> Fixture.isIn(bystander, "useConfig"));
        Fixture.ready();
    }
}
