import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A pool whose only worker waits for a task in its own queue, which counts more tasks than it has slots. */
public final class MiscountedQueue {
    public static void main(String[] args) throws Exception {
        var queue = new ArrayBlockingQueue<Runnable>(8);
        var pool = new ThreadPoolExecutor(1, 1, 0, TimeUnit.SECONDS, queue, Cast.workers("cause"));
        var worker = pool.submit(Thread::currentThread).get();
        pool.submit(() -> pool.submit(() -> 1).get());
        Fixture.await(() -> Fixture.isIn(worker, "awaitDone") && worker.getState() == Thread.State.WAITING);
        var count = ArrayBlockingQueue.class.getDeclaredField("count");
        count.setAccessible(true);
        count.set(queue, Integer.MAX_VALUE);
        Fixture.ready();
    }
}
