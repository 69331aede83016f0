import java.util.concurrent.CountDownLatch;

/**
 * A thread, "virtual" or "platform" by the argument, that waits beneath compiled code and returns to it on request.
 * The test plants an illegal instruction there meanwhile.
 */
public final class CompiledCrash {
    static volatile int count;

    static void inner(CountDownLatch latch) throws InterruptedException {
        rest(latch);
        count++;
    }

    static void rest(CountDownLatch latch) throws InterruptedException {
        while (latch.getCount() > 0) {
            latch.await();
        }
    }

    static void outer(CountDownLatch latch) throws InterruptedException {
        inner(latch);
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 100; i++) {
            outer(new CountDownLatch(0));
        }
        CountDownLatch asked = new CountDownLatch(1);
        Thread.Builder builder = args[0].equals("virtual") ? Thread.ofVirtual() : Thread.ofPlatform();
        Thread thread = builder.name("crasher").start(Fixture.unchecked(() -> outer(asked)));
        Fixture.await(Fixture.track(thread), Thread.State.WAITING);
        Fixture.on("crash", () -> {
            asked.countDown();
            return "asked";
        });
        Fixture.ready();
    }
}
