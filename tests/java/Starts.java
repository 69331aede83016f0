import static java.lang.Thread.State.BLOCKED;
import static java.lang.Thread.State.WAITING;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;

/** Virtual threads started in every way, in a heap too large for jweft to scan unasked. */
public final class Starts {
    private static final List<Object> KEPT = new ArrayList<>();
    private static final CountDownLatch STARTED = new CountDownLatch(14);

    public static void main(String[] args) throws Exception {
        KEPT.add(new byte[70 << 20]);
        Thread.startVirtualThread(() -> rest("direct"));
        Thread.ofVirtual().factory().newThread(() -> rest("from-factory")).start();
        Thread.startVirtualThread(() -> Thread.startVirtualThread(() -> rest("orphan")));

        ThreadFactory virtual = Thread.ofVirtual().factory();
        var count = new AtomicInteger();
        ThreadFactory mixed = task -> count.incrementAndGet() == 1 ? new Thread(task) : virtual.newThread(task);
        submit(Executors.newVirtualThreadPerTaskExecutor(), "per-task");
        submit(Executors.newThreadPerTaskExecutor(mixed), "mixed-platform", "mixed-virtual");
        submit(Executors.newCachedThreadPool(virtual), "pooled");
        submit(Executors.newScheduledThreadPool(1, virtual), "scheduled");
        submit(Executors.newVirtualThreadPerTaskExecutor(), "shut-down").shutdown();

        new Thread(Fixture.unchecked(() -> {
            fork(() -> {
                fork(() -> rest("nested-fork"));
                rest("fork");
            });
            fork(() -> rest("fork-of-second-scope"));
            rest("platform-owner");
        })).start();
        Thread.startVirtualThread(Fixture.unchecked(() -> {
            fork(Fixture::parkForever);
            rest("virtual-owner");
        }));
        STARTED.await();

        Fixture.track(Thread.ofVirtual().name("unstarted").unstarted(() -> {}));
        Fixture.track(Thread.ofVirtual().name("terminated").start(() -> {})).join();
        Fixture.on("crowd", () -> crowd(100));
        Fixture.on("stall-resize", Starts::stallResize);
        Fixture.on("fill-buffers", Starts::fillBuffers);
        Fixture.ready();
    }

    private static void rest(String name) {
        Fixture.track(Thread.currentThread()).setName(name);
        STARTED.countDown();
        Fixture.parkForever();
    }

    private static ExecutorService submit(ExecutorService executor, String... names) {
        for (String name : names) {
            executor.submit(() -> rest(name));
        }
        return executor;
    }

    /** Opens a scope and forks one task. Reflection spans the two preview versions of the API. */
    private static void fork(Fixture.Task task) throws ReflectiveOperationException {
        Class<?> api = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = api.isInterface() ? api.getMethod("open").invoke(null) : api.getConstructor().newInstance();
        Method fork = api.getMethod("fork", Callable.class);
        var running = new CountDownLatch(1);
        fork.invoke(scope, Executors.callable(Fixture.unchecked(() -> {
            Fixture.track(Thread.currentThread());
            running.countDown();
            task.run();
        })));
        Fixture.unchecked(running::await).run();
    }

    private static Object field(String owner, String name, Object object) throws ReflectiveOperationException {
        Field field = Class.forName(owner).getDeclaredField(name);
        field.setAccessible(true);
        return field.get(object);
    }

    private static String crowd(int count) {
        for (int i = 0; i < count; i++) {
            Fixture.await(Fixture.track(Thread.startVirtualThread(Fixture::parkForever)), WAITING);
        }
        return "crowded";
    }

    /** Leaves the root container's set half moved to a larger table, by locking a bin in the middle. */
    private static String stallResize() throws Exception {
        String map = "java.util.concurrent.ConcurrentHashMap";
        var set = (Set<?>) field("jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer", "VTHREADS", null);
        Object threads = field(map + "$CollectionView", "map", set);
        // One more thread fills three quarters of 512 bins.
        crowd(383 - set.size());
        Thread last = Fixture.track(Thread.ofVirtual().unstarted(Fixture::parkForever));
        var table = (Object[]) field(map, "table", threads);
        int hash = last.hashCode();
        int bin = table.length / 2;
        while (table[bin] == null || bin == ((hash ^ hash >>> 16) & table.length - 1)) {
            bin++;
        }
        Object head = table[bin];
        var holder = new Thread(() -> {
            synchronized (head) {
                Fixture.parkForever();
            }
        });
        holder.start();
        Fixture.await(holder, WAITING);
        var resizer = new Thread(last::start);
        resizer.start();
        Fixture.await(resizer, BLOCKED);
        return table[table.length - 1].getClass().getSimpleName();
    }

    /** Puts threads into fresh allocation buffers, whose unused parts hold the remains of collected ones. */
    private static String fillBuffers() throws InterruptedException {
        for (int i = 0; i < 20_000; i++) {
            Thread.ofVirtual().name("collected").unstarted(() -> {});
        }
        System.gc();
        for (int i = 0; i < 8; i++) {
            // A thread that ends leaves a filler object in the rest of its buffer.
            boolean stays = i % 2 == 0;
            var maker = new Thread(() -> {
                Fixture.track(Thread.ofVirtual().name("buffered").unstarted(() -> {}));
                if (stays) {
                    Fixture.parkForever();
                }
            });
            maker.start();
            Fixture.await(maker, stays ? WAITING : Thread.State.TERMINATED);
        }
        return "filled";
    }
}
