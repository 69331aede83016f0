import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A healthy program for a Java debugger to stop. On the request "go", the thread "worker" runs into the marked line
 * while it holds a lock that "bystander" waits for. With the argument "virtual", both are virtual threads.
 */
public final class Debugged {
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final CountDownLatch GO = new CountDownLatch(1);

    public static void main(String[] args) throws Exception {
        Fixture.await(start(args[0], "worker", () -> work("order", 7)), Thread.State.WAITING);
        Fixture.await(start(args[0], "bystander", LOCK::lock), Thread.State.WAITING);
        Fixture.on("go", () -> {
            GO.countDown();
            return "gone";
        });
        Fixture.ready();
    }

    private static Thread start(String kind, String name, Fixture.Task task) throws Exception {
        ThreadFactory factory = Thread::new;
        if (kind.equals("virtual")) {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            factory = (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
        }
        Thread thread = Fixture.track(factory.newThread(Fixture.unchecked(task)));
        thread.setName(name);
        thread.start();
        return thread;
    }

    private static void work(String label, int count) throws Exception {
        LOCK.lock();
        GO.await();
        long total = 1000L * count;
        String text = label.concat("s");
        int last = text.length() + (int) total; // The breakpoint.
        LOCK.unlock();
    }
}
