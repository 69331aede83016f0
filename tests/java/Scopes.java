import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Executors and nested structured-concurrency scopes, one of which deadlocks. */
public final class Scopes {
    private static final int REQUESTS = 5;
    private static final CountDownLatch STARTED = new CountDownLatch(REQUESTS * 5 + 1);
    private static final List<Object> KEPT = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        var executor = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("request-", 0).factory());
        KEPT.add(executor);
        for (int i = 0; i < REQUESTS; i++) {
            executor.execute(Fixture.unchecked(Scopes::handle));
        }
        Fixture.track(Thread.ofVirtual().name("scope-owner").start(Fixture.unchecked(Scopes::deadlock)));
        STARTED.await();
        Fixture.ready();
    }

    private static void handle() throws Exception {
        forkAndJoin(Scopes::query, Scopes::query, Scopes::query, Scopes::fanOut);
    }

    private static void fanOut() throws Exception {
        forkAndJoin(Scopes::fetch, Scopes::fetch);
    }

    private static void query() {
        STARTED.countDown();
        Fixture.parkForever();
    }

    private static void fetch() {
        STARTED.countDown();
        Fixture.parkForever();
    }

    private static void deadlock() throws Exception {
        var lock = new ReentrantLock();
        lock.lock();
        forkAndJoin(() -> {
            Fixture.track(Thread.currentThread()).setName("subtask");
            STARTED.countDown();
            lock.lock();
        });
    }

    /** By reflection, because the preview API differs between JDK 21 and 25. */
    private static void forkAndJoin(Fixture.Task... subtasks) throws Exception {
        Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
        for (Fixture.Task subtask : subtasks) {
            type.getMethod("fork", Callable.class).invoke(scope, Executors.callable(Fixture.unchecked(subtask)));
        }
        type.getMethod("join").invoke(scope);
    }
}
