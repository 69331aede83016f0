import java.lang.reflect.Field;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;

/**
 * JDK 21: a thread that a latch has woken from a timed wait is held up by the lock of the JDK's
 * timer, which it takes in its carrier's name. Its own blocker is still the latch.
 */
public final class Scheduling {
    public static void main(String[] args) throws Exception {
        var timer = (ThreadPoolExecutor) read(Class.forName("java.lang.VirtualThread"), "UNPARKER", null);
        var queue = timer.getQueue();
        var latch = new CountDownLatch(1);
        Thread waiter = Thread.startVirtualThread(Fixture.unchecked(() -> latch.await(1, TimeUnit.DAYS)));
        Fixture.await(waiter, Thread.State.TIMED_WAITING);
        ((Lock) read(queue.getClass(), "lock", queue)).lock();
        latch.countDown();
        Fixture.await(waiter, Thread.State.WAITING);
        Fixture.ready();
    }

    private static Object read(Class<?> type, String name, Object owner) throws Exception {
        Field field = type.getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }
}
