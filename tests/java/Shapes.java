import static java.lang.Thread.State.BLOCKED;
import static java.lang.Thread.State.RUNNABLE;
import static java.lang.Thread.State.TERMINATED;
import static java.lang.Thread.State.TIMED_WAITING;
import static java.lang.Thread.State.WAITING;

import java.io.FileInputStream;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.Pipe;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Virtual threads of every common shape, all at rest. A thread's name says its shape. */
public final class Shapes {
    private static final int COPIES = 12;
    private static final Duration AGES = Duration.ofDays(365);
    /** What must not be collected, such as the far end of a socket. */
    private static final List<Object> KEPT = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        // More carriers than the threads below pin, however few processors there are.
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        Churn.offer();
        chunkChain();
        waiting();
        sockets();
        indirectCalls();
        compiled();
        executors();
        oddNames();
        start("deep", WAITING, () -> recurse(3000, Fixture::parkForever));
        start("witness", WAITING, Witness::hold);
        start("terminated", TERMINATED, () -> {});
        Fixture.track(Thread.ofVirtual().name("unstarted").unstarted(Fixture::parkForever));
        monitors();
        pinned();
        Thread.ofPlatform().name("platform-sleeping").start(Fixture.unchecked(() -> Thread.sleep(AGES)));
        Thread.ofPlatform().name("platform-compiled").start(() -> Hot.optimised(Fixture::parkForever, 1));
        Fixture.ready();
    }

    private static Thread start(String name, Thread.State rest, Fixture.Task task) {
        Thread thread = Thread.ofVirtual().name(name).start(Fixture.unchecked(task));
        return Fixture.await(Fixture.track(thread), rest);
    }

    private static void startCopies(String name, Thread.State rest, Fixture.Task task) {
        for (int i = 0; i < COPIES; i++) {
            start(name + "-" + i, rest, task);
        }
    }

    private static void recurse(int depth, Runnable bottom) {
        if (depth == 0) {
            bottom.run();
        } else {
            recurse(depth - 1, bottom);
        }
    }

    private static void waiting() {
        startCopies("parked", WAITING, Fixture::parkForever);
        startCopies("sleeping", TIMED_WAITING, () -> Thread.sleep(AGES));
        var lock = new ReentrantLock();
        Thread owner = start("lock-owner", TIMED_WAITING, () -> {
            lock.lock();
            Thread.sleep(AGES);
        });
        startCopies("lock-waiter", WAITING, lock::lock);
        var queue = new LinkedBlockingQueue<String>();
        startCopies("queue-take", WAITING, queue::take);
        startCopies("queue-poll", TIMED_WAITING, () -> queue.poll(365, TimeUnit.DAYS));
        startCopies("latch", WAITING, new CountDownLatch(1)::await);
        startCopies("semaphore", WAITING, new Semaphore(0)::acquire);
        startCopies("future", WAITING, new CompletableFuture<String>()::get);
        startCopies("join", WAITING, owner::join);
    }

    private static void sockets() throws IOException {
        var server = new ServerSocket(0, COPIES, InetAddress.getLoopbackAddress());
        for (int i = 0; i < COPIES; i++) {
            var client = new Socket(server.getInetAddress(), server.getLocalPort());
            KEPT.add(server.accept());
            start("socket-read-" + i, WAITING, () -> client.getInputStream().read());
        }
        KEPT.add(server);
    }

    private static void indirectCalls() throws ReflectiveOperationException {
        startCopies("stream", WAITING, () -> IntStream.range(0, 3).boxed()
                .flatMap(Stream::of)
                .map(String::valueOf)
                .forEach(text -> Fixture.parkForever()));
        var method = Fixture.class.getDeclaredMethod("parkForever");
        startCopies("reflection", WAITING, () -> method.invoke(null));
        var handle = MethodHandles.lookup().findStatic(Fixture.class, "parkForever", MethodType.methodType(void.class));
        startCopies("method-handle", WAITING, () -> {
            try {
                handle.invokeExact();
            } catch (Throwable error) {
                throw new IllegalStateException(error);
            }
        });
        var proxy = (Runnable) Proxy.newProxyInstance(Shapes.class.getClassLoader(),
                new Class<?>[] {Runnable.class}, (self, called, arguments) -> method.invoke(null));
        start("proxy", WAITING, proxy::run);
    }

    /** Methods that the compilers take. With -Xbatch they are compiled before a thread parks in them. */
    private static final class Hot {
        /** Three classes make the call in the leaf megamorphic, so a fourth doesn't deoptimise it. */
        static final Runnable[] IDLE = {() -> {}, () -> {}, () -> {}};

        static int warm(Runnable leaf, int value) {
            return outer(leaf, value) + 1;
        }

        static int optimised(Runnable leaf, int value) {
            return outer(leaf, value) * 3;
        }

        static int descend(Runnable leaf, int depth) {
            return depth == 0 ? outer(leaf, depth) : descend(leaf, depth - 1) + depth;
        }

        static int outer(Runnable leaf, int value) {
            return inner(leaf, value + 1) ^ value;
        }

        static int inner(Runnable leaf, int value) {
            leaf.run();
            return value;
        }
    }

    private static void compiled() {
        for (int i = 0; i < 30_000; i++) {
            Hot.optimised(Hot.IDLE[i % 3], i);
            Hot.descend(Hot.IDLE[i % 3], i % 4);
        }
        // Enough calls for C1, too few for C2.
        for (int i = 0; i < 1_000; i++) {
            Hot.warm(Hot.IDLE[i % 3], i);
        }
        startCopies("compiled-c1", WAITING, () -> Hot.warm(Fixture::parkForever, 1));
        startCopies("compiled-c2", WAITING, () -> Hot.optimised(Fixture::parkForever, 2));
        start("deep-compiled", WAITING, () -> Hot.descend(Fixture::parkForever, 2000));
    }

    private static void executors() {
        ExecutorService unnamed = Executors.newVirtualThreadPerTaskExecutor();
        ExecutorService named = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("executor-", 0).factory());
        ExecutorService pool = Executors.newFixedThreadPool(COPIES, Thread.ofVirtual().name("pooled-", 0).factory());
        for (ExecutorService executor : List.of(unnamed, named, pool)) {
            for (int i = 0; i < COPIES; i++) {
                var started = new CompletableFuture<Thread>();
                executor.submit(() -> {
                    started.complete(Thread.currentThread());
                    Fixture.parkForever();
                });
                Fixture.await(Fixture.track(started.join()), WAITING);
            }
            KEPT.add(executor);
        }
    }

    private static void oddNames() {
        for (String name : List.of("", "caf\u00e9", "\u7dda\u7a0b", "\ud83e\uddf5 emoji", "\u202eright-to-left",
                "quote\" back\\slash", "line\nbreak", "\u001b[31mescape", "nul\0byte", "<script>;", "long".repeat(100))) {
            start(name, WAITING, Fixture::parkForever);
        }
        start("unicode-method", WAITING, Shapes::gr\u00f6\u00dfe\u7dda);
    }

    private static void gr\u00f6\u00dfe\u7dda() {
        Fixture.parkForever();
    }

    /** These pin their carriers before JDK 24, and unmount from then on. */
    private static void monitors() {
        var held = new Object();
        start("monitor-owner", TIMED_WAITING, () -> {
            synchronized (held) {
                Thread.sleep(AGES);
            }
        });
        start("monitor-blocked", BLOCKED, () -> {
            synchronized (held) {
                Fixture.parkForever();
            }
        });
        var signal = new Object();
        start("monitor-wait", WAITING, () -> {
            synchronized (signal) {
                while (true) {
                    signal.wait();
                }
            }
        });
    }

    /** The VM calls a class initialiser from native code, which pins the thread on every JDK. */
    private static final class Initialiser {
        static {
            Fixture.parkForever();
        }
    }

    private static void pinned() throws IOException {
        start("pinned-initialiser", WAITING, Initialiser::new);
        var silent = silentPipe();
        Thread reader = start("pinned-native", RUNNABLE, silent::read);
        Fixture.await(() -> Fixture.isIn(reader, "read0"));

        // Remounting thaws only the top frames, so the recursion below the read stays in the heap.
        var gate = new Gate();
        Thread halfFrozen = start("pinned-half-frozen", WAITING, () -> recurse(200, Fixture.unchecked(() -> {
            gate.pass(1);
            silent.read();
        })));
        gate.open(halfFrozen);
        Fixture.await(() -> Fixture.isIn(halfFrozen, "read0"));
    }

    /** A pipe that nobody writes to, opened as a file so that a read blocks in native code. */
    private static FileInputStream silentPipe() throws IOException {
        List<Path> before = pipes();
        KEPT.add(Pipe.open());
        return new FileInputStream(pipes().stream().filter(fd -> !before.contains(fd)).findFirst().orElseThrow().toFile());
    }

    private static List<Path> pipes() throws IOException {
        List<Path> pipes = new ArrayList<>();
        try (var descriptors = Files.newDirectoryStream(Path.of("/proc/self/fd"))) {
            for (Path descriptor : descriptors) {
                if (Files.readSymbolicLink(descriptor).toString().startsWith("pipe:")) {
                    pipes.add(descriptor);
                }
            }
        }
        return pipes;
    }

    /** HotSpot freezes no more frames into a chunk that a collection has visited: it adds a chunk. */
    private static void chunkChain() {
        var gate = new Gate();
        Thread thread = start("chunk-chain", WAITING, () -> climb(gate, 1));
        for (int step = 2; step <= 4; step++) {
            System.gc();
            gate.open(thread);
            int next = step;
            Fixture.await(() -> gate.reached == next && thread.getState() == WAITING);
        }
    }

    private static void climb(Gate gate, int step) {
        recurse(40, () -> {
            gate.pass(step);
            climb(gate, step + 1);
        });
    }

    /** Lets one thread advance a step at a time. */
    private static final class Gate {
        volatile int reached;
        volatile int opened;

        void pass(int step) {
            reached = step;
            while (opened < step) {
                LockSupport.park();
            }
        }

        void open(Thread thread) {
            opened++;
            LockSupport.unpark(thread);
        }
    }
}
