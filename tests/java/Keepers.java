import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Virtual threads that park in one executor, one that holds a large array, and ten that have ended. */
public final class Keepers {
    public static void main(String[] args) throws Exception {
        ExecutorService executor = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("keeper-", 0).factory());
        for (int i = 20; i > 0; i--) {
            var started = new CompletableFuture<Thread>();
            executor.execute(() -> {
                started.complete(Thread.currentThread());
                Fixture.parkForever();
            });
            Fixture.await(Fixture.track(started.join()), Thread.State.WAITING);
        }
        // Larger than a region of the balanced collector, which keeps such an array apart from its header.
        int[] large = new int[1_000_000];
        Arrays.setAll(large, i -> i);
        Fixture.await(Fixture.track(Thread.ofVirtual().name("holder").start(() -> hold(large))), Thread.State.WAITING);
        for (int i = 0; i < 10; i++) {
            Thread.startVirtualThread(() -> {}).join();
        }
        Fixture.on("executor", executor::toString);
        Fixture.ready();
    }

    static int hold(int[] large) {
        Fixture.parkForever();
        return large.length;
    }
}
