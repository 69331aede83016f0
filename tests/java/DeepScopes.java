import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;

/** Structured-concurrency scopes, nested as deep as the argument says: in a chain of threads, and in one thread. */
public final class DeepScopes {
    private static final CountDownLatch REACHED = new CountDownLatch(2);

    /** By reflection, because the preview API differs between JDK 21 and 25. */
    private static void forkAndJoin(int scopes, Fixture.Task subtask) throws Exception {
        Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = null;
        for (int i = 0; i < scopes; i++) {
            scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
        }
        type.getMethod("fork", Callable.class).invoke(scope, Executors.callable(Fixture.unchecked(subtask)));
        type.getMethod("join").invoke(scope);
    }

    private static void chain(int depth) throws Exception {
        if (depth == 0) {
            rest("end-of-chain");
        }
        forkAndJoin(1, () -> chain(depth - 1));
    }

    private static void rest(String name) {
        Thread.currentThread().setName(name);
        REACHED.countDown();
        Fixture.parkForever();
    }

    public static void main(String[] args) throws Exception {
        int depth = Integer.parseInt(args[0]);
        Thread.startVirtualThread(Fixture.unchecked(() -> chain(depth)));
        Thread.startVirtualThread(Fixture.unchecked(() -> forkAndJoin(depth, () -> rest("innermost"))));
        REACHED.await();
        Fixture.ready();
    }
}
