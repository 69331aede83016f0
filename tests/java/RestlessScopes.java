import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.StructuredTaskScope;

/**
 * Scopes whose subtasks stay, around scopes that open and close all the time. Needs JDK 25.
 *
 * <p>Arguments: how many other threads only wait; and the kibibytes of garbage to make for each inner scope.
 */
public final class RestlessScopes {
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static final CountDownLatch STARTED = new CountDownLatch(30);
    static volatile Object garbage;

    static void own(int kibibytes) throws InterruptedException {
        Callable<Object> keep = () -> {
            Thread.currentThread().setName("keeper");
            STARTED.countDown();
            NEVER.await();
            return null;
        };
        try (var outer = StructuredTaskScope.open()) {
            for (int i = 0; i < 5; i++) {
                outer.fork(keep);
            }
            while (true) {
                try (var inner = StructuredTaskScope.open()) {
                    inner.fork(() -> {
                        for (int i = 0; i < kibibytes; i++) {
                            garbage = new byte[1000];
                        }
                        Thread.sleep(1);
                        return null;
                    });
                    inner.join();
                }
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
            Thread.startVirtualThread(Fixture::parkForever);
        }
        Runnable owner = Fixture.unchecked(() -> own(Integer.parseInt(args[1])));
        for (int i = 0; i < 3; i++) {
            Thread.startVirtualThread(owner);
            Executors.newThreadPerTaskExecutor(Thread.ofPlatform().factory()).execute(owner);
        }
        STARTED.await();
        Fixture.ready();
    }
}
