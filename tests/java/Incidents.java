import java.io.FileOutputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.StampedLock;

/** Hangs on the JDK's pools, queues, sockets and processes. The argument names one of the public methods. */
public final class Incidents {
    private static volatile boolean neverSet;

    public static void main(String[] args) throws Exception {
        Cast.play(Incidents.class, args);
    }

    public static void subtasksInOwnPool() {
        ExecutorService reports = Executors.newFixedThreadPool(2, Cast.workers("cause"));
        var together = new CyclicBarrier(2);
        Callable<Integer> report = () -> {
            together.await();
            return reports.invokeAll(List.<Callable<Integer>>of(() -> 1, () -> 2)).size();
        };
        Cast.several(5, "victim", () -> reports.submit(report).get());
    }

    public static void loopAwaitsItsOwnReply() {
        ExecutorService loop = Executors.newSingleThreadExecutor(Cast.workers("cause"));
        Runnable handler = () -> {
            var reply = new CompletableFuture<String>();
            loop.execute(() -> reply.complete("pong"));
            reply.join();
        };
        Cast.several(2, "victim", () -> loop.submit(handler).get());
    }

    public static void latchOfQueuedTasks() {
        ExecutorService batches = Executors.newScheduledThreadPool(1, Cast.workers("cause"));
        batches.execute(Fixture.unchecked(() -> {
            var parts = new CountDownLatch(3);
            for (int i = 0; i < 3; i++) {
                batches.execute(() -> parts.countDown());
            }
            parts.await();
        }));
    }

    public static void taskAwaitsItsOwnExecutor() {
        var tasks = Executors.newThreadPerTaskExecutor(it -> Fixture.track(Thread.ofVirtual().name("cause").unstarted(it)));
        tasks.submit(() -> {
            tasks.shutdown();
            return tasks.awaitTermination(5000, TimeUnit.SECONDS);
        });
    }

    public static void workerClosesItsOwnPool() {
        ExecutorService pool = Executors.newFixedThreadPool(1, Cast.workers("cause"));
        pool.execute(pool::close);
    }

    private static final class Prices {
        static final ForkJoinPool POOL = new ForkJoinPool(1, pool -> {
            var worker = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
            worker.setName("cause");
            return worker;
        }, null, false);
        static final int TOTAL = POOL.submit(() -> price()).join();

        static int price() {
            return 7;
        }
    }

    public static void initialiserAwaitsForkJoin() {
        Cast.blocked(Cast.platform("cause", () -> System.out.println(Prices.TOTAL)));
        Cast.platform("victim", Prices::price);
    }

    /** An asynchronous log with room for four lines. */
    private static final class Journal {
        private final BlockingQueue<String> lines = new ArrayBlockingQueue<>(4);

        void log(String line) throws InterruptedException {
            lines.put(line);
        }

        void drain(Fixture.Task afterEach) throws Exception {
            while (!lines.take().isEmpty()) {
                afterEach.run();
            }
        }

        void flood() throws InterruptedException {
            while (true) {
                log("line");
            }
        }
    }

    public static void consumerFillsItsOwnQueue() {
        var journal = new Journal();
        Cast.platform("cause", () -> journal.drain(journal::flood));
        Cast.several(3, "victim", journal::flood);
    }

    public static void consumerDied() throws Exception {
        var journal = new Journal();
        journal.log("");
        Cast.platform("gone", () -> journal.drain(() -> {})).join();
        Cast.several(3, "victim", journal::flood);
    }

    private static final class Gate {
        private final Semaphore permits = new Semaphore(2);

        void pass(Fixture.Task task) throws Exception {
            permits.acquire();
            task.run();
            permits.release();
        }
    }

    public static void permitsLeaked() {
        var gate = new Gate();
        for (int i = 0; i < 2; i++) {
            try {
                gate.pass(() -> Integer.parseInt("no number"));
            } catch (Exception expected) {
                // The permit is gone.
            }
        }
        Cast.several(4, "victim", () -> gate.pass(() -> {}));
    }

    public static void holdersWantSecondPermit() {
        var gate = new Gate();
        var bothHold = new CountDownLatch(1);
        Cast.several(2, "cause", () -> gate.pass(() -> {
            bothHold.await();
            gate.pass(() -> {});
        }));
        bothHold.countDown();
        Cast.several(4, "victim", () -> gate.pass(() -> {}));
    }

    public static void lockLeftByHomeMadeWorker() throws Exception {
        var jobs = new LinkedBlockingQueue<Runnable>();
        Cast.platform("cause", () -> {
            while (true) {
                jobs.take().run();
            }
        });
        var lock = new ReentrantLock();
        jobs.put(lock::lock);
        Fixture.await(lock::isLocked);
        Cast.several(3, "victim", lock::lock);
    }

    /** Runs its tasks in order on a thread that it borrows, as RPC libraries do. */
    private static final class Serial implements Runnable {
        final java.util.Queue<Runnable> tasks = new java.util.concurrent.ConcurrentLinkedQueue<>();

        @Override
        public void run() {
            for (Runnable task; (task = tasks.poll()) != null; ) {
                task.run();
            }
        }
    }

    @SuppressWarnings("serial")
    private static final class Reply extends CountDownLatch {
        Reply() {
            super(1);
        }

        void deliver() {
            countDown();
        }
    }

    public static void callbackBehindHomeMadeWorker() {
        var serial = new Serial();
        serial.tasks.add(Fixture.unchecked(() -> {
            var reply = new Reply();
            serial.tasks.add(reply::deliver);
            reply.await();
        }));
        Cast.platform("cause", serial::run);
    }

    public static void callbackAwaitsLaterReply() {
        var first = new CompletableFuture<String>();
        var second = new CompletableFuture<String>();
        first.thenRun(second::join);
        var pending = new ArrayDeque<>(List.of(first, second));
        Cast.platform("cause", () -> {
            while (!pending.isEmpty()) {
                pending.remove().complete("reply");
            }
        });
    }

    private static final class Parcel {
        final CountDownLatch sent = new CountDownLatch(1);
        Fixture.Task callback;
    }

    public static void callbackAwaitsItsOwnLatch() {
        var outbox = new LinkedBlockingQueue<Parcel>();
        var first = new Parcel();
        first.callback = () -> first.sent.await();
        outbox.add(first);
        Cast.platform("cause", () -> {
            while (true) {
                Parcel parcel = outbox.take();
                parcel.callback.run();
                parcel.sent.countDown();
            }
        });
    }

    private static final class Loader {
        private final ReentrantLock lock = new ReentrantLock();
        final Map<String, CompletableFuture<String>> entries = new ConcurrentHashMap<>();

        void load(String key) {
            lock.lock();
            CompletableFuture<String> entry = entries.get(key);
            if (entry == null) {
                entry = new CompletableFuture<>();
                entries.put(key, entry);
                entry.complete(key);
            }
            entry.join();
            lock.unlock();
        }
    }

    public static void ownerAwaitsStaleEntry() {
        var loader = new Loader();
        loader.entries.put("stale", new CompletableFuture<>());
        Cast.blocked(Cast.platform("cause", () -> loader.load("stale")));
        Cast.several(2, "victim", () -> loader.load("fresh"));
    }

    /** A pool of one connection, built on a monitor. */
    private static final class OneConnection {
        private boolean isLent;

        synchronized void lease() throws InterruptedException {
            while (isLent) {
                wait();
            }
            isLent = true;
        }

        synchronized void giveBack() {
            isLent = false;
            notifyAll();
        }

        void use(Fixture.Task task) throws Exception {
            lease();
            try {
                task.run();
            } finally {
                giveBack();
            }
        }
    }

    public static void homeMadePoolTwice() {
        var pool = new OneConnection();
        Cast.blocked(Cast.platform("cause", () -> pool.use(() -> pool.use(() -> {}))));
        for (int i = 0; i < 2; i++) {
            Cast.platform("victim", () -> pool.use(() -> {}));
        }
    }

    public static void homeMadePoolLeaked() throws Exception {
        var pool = new OneConnection();
        pool.lease();
        ExecutorService calls = Executors.newFixedThreadPool(2, Cast.workers("cause"));
        Callable<Void> call = () -> {
            pool.use(() -> {});
            return null;
        };
        Cast.several(5, "victim", () -> calls.submit(call).get());
    }

    private static void logIn(OneConnection pool, List<String> replies) throws Exception {
        pool.lease();
        if (!replies.isEmpty()) {
            pool.giveBack();
        }
    }

    public static void retriesLeakTheirLeases() {
        var pool = new OneConnection();
        for (int i = 0; i < 3; i++) {
            Cast.blocked(Cast.platform("victim", () -> {
                while (true) {
                    logIn(pool, List.of());
                    System.gc();
                }
            }));
        }
    }

    private static final class Shelf {
        final BlockingQueue<String> spare = new LinkedBlockingQueue<>(List.of("connection"));

        void use(Fixture.Task task) throws Exception {
            String connection = spare.take();
            try {
                task.run();
            } finally {
                spare.add(connection);
            }
        }
    }

    public static void queueAsPoolTwice() {
        var shelf = new Shelf();
        Cast.blocked(Cast.platform("cause", () -> shelf.use(() -> shelf.use(() -> {}))));
        Cast.several(2, "victim", () -> shelf.use(() -> {}));
    }

    private static final OneConnection DATABASE = new OneConnection();

    private static void query(int port) throws Exception {
        DATABASE.lease();
        try {
            ask(port);
        } finally {
            DATABASE.giveBack();
        }
    }

    public static void staticPoolAwaitsPeer() throws Exception {
        int port = Cast.deadPeer("");
        Cast.blocked(Cast.platform("cause", () -> query(port)));
        for (int i = 0; i < 3; i++) {
            Cast.blocked(Cast.platform("victim", () -> query(port)));
        }
    }

    public static void workersSelectOnce() throws Exception {
        ExecutorService calls = Executors.newFixedThreadPool(2, Cast.workers("cause"));
        Callable<Integer> call = () -> java.nio.channels.Selector.open().select();
        Cast.several(4, "victim", () -> calls.submit(call).get());
    }

    public static void latchOpensNextWeek() {
        var ready = new CountDownLatch(1);
        Executors.newSingleThreadScheduledExecutor().schedule(ready::countDown, 7, TimeUnit.DAYS);
        Cast.several(3, "victim", ready::await);
    }

    public static void queueDrainedOnDemand() {
        var events = new ArrayBlockingQueue<>(1, false, List.of("first"));
        Cast.KEPT.add((Runnable) () -> events.clear());
        Cast.several(3, "victim", () -> events.put("more"));
    }

    public static void subtaskWithOrTimeout() {
        ExecutorService pool = Executors.newFixedThreadPool(1, Cast.workers("cause"));
        pool.submit(() -> CompletableFuture.supplyAsync(() -> 1, pool).orTimeout(50, TimeUnit.SECONDS).join());
    }

    public static void ownerAwaitsPermitOfNobody() {
        var lock = new ReentrantLock();
        var acknowledged = new Semaphore(0);
        Cast.blocked(Cast.platform("cause", () -> {
            lock.lock();
            acknowledged.acquire();
        }));
        Cast.several(3, "victim", lock::lock);
    }

    public static void consumerOffersAgainAndAgain() {
        var lines = new ArrayBlockingQueue<String>(1);
        lines.add("first");
        Cast.blocked(Cast.platform("cause", () -> {
            while (true) {
                String line = lines.take();
                lines.add(line);
                while (!lines.offer("written: " + line)) {
                    java.util.concurrent.locks.LockSupport.parkNanos(100_000_000_000L);
                }
            }
        }));
        Cast.several(2, "victim", () -> lines.put("more"));
    }

    public static void writerIsItsPipesOnlyReader() {
        Cast.blocked(Cast.platform("cause", () -> {
            var in = new java.io.PipedInputStream(16);
            new java.io.PipedOutputStream(in).write(new byte[64]);
            in.readAllBytes();
        }));
    }

    /** Each permit goes to the next in line. */
    private static final class Turnstile {
        private final ArrayDeque<CompletableFuture<Void>> line = new ArrayDeque<>();

        void pass() {
            var turn = new CompletableFuture<Void>();
            line.add(turn);
            turn.join();
            line.remove().complete(null);
        }
    }

    public static void permitLostInLine() {
        var turnstile = new Turnstile();
        for (int i = 0; i < 3; i++) {
            Cast.blocked(Cast.platform("victim", turnstile::pass));
        }
    }

    private static void upload(Object window, long left) throws InterruptedException {
        synchronized (window) {
            while (left > 0) {
                window.wait();
                System.gc();
                left -= 1024;
            }
        }
    }

    public static void windowNeverOpens() {
        var window = new Object();
        for (int i = 0; i < 3; i++) {
            Cast.blocked(Cast.platform("victim", () -> upload(window, 4096)));
        }
    }

    public static void borrowersRetry() {
        var spare = new LinkedBlockingQueue<String>();
        Cast.several(3, "victim", () -> {
            while (spare.poll(1, TimeUnit.HOURS) == null) {
                System.err.println("still none");
            }
        });
    }

    public static void selectorAwaitsItsOwnWrite() {
        var written = new CountDownLatch(1);
        Cast.blocked(Cast.platform("cause", () -> {
            var selector = java.nio.channels.Selector.open();
            while (true) {
                if (selector.select(1) > 0) {
                    written.countDown();
                }
                flush(written);
            }
        }));
    }

    private static void shakeHands() throws Exception {
        java.nio.channels.Selector.open().select();
    }

    public static void handlerSelectsAgain() {
        Cast.platform("cause", () -> {
            var selector = java.nio.channels.Selector.open();
            while (true) {
                shakeHands();
                selector.select();
            }
        });
    }

    private static void flush(CountDownLatch written) throws InterruptedException {
        written.await();
    }

    public static void readerWantsToWrite() {
        var routes = new StampedLock();
        Cast.blocked(Cast.platform("cause", () -> {
            long reading = routes.readLock();
            routes.unlockWrite(routes.writeLock());
            routes.unlockRead(reading);
        }));
        Cast.several(2, "victim", () -> routes.unlockWrite(routes.writeLock()));
    }

    private static int ask(int port) throws Exception {
        try (var socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
            return socket.getInputStream().read();
        }
    }

    public static void workersAwaitPeer() throws Exception {
        int port = Cast.deadPeer("");
        ExecutorService calls = Executors.newFixedThreadPool(3, Cast.workers("cause"));
        Cast.several(7, "victim", () -> calls.submit(() -> ask(port)).get());
    }

    public static void ownerAwaitsPeer() throws Exception {
        int port = Cast.deadPeer("");
        var lock = new ReentrantLock();
        Cast.virtual("cause", () -> {
            lock.lock();
            ask(port);
        });
        Fixture.await(lock::isLocked);
        Cast.several(4, "victim", lock::lock);
    }

    public static void twoDeadPeers() throws Exception {
        int[] ports = {Cast.deadPeer("-a"), Cast.deadPeer("-b")};
        for (int i = 0; i < 50; i++) {
            int port = ports[i < 30 ? 0 : 1];
            Cast.virtual(i < 30 ? "cause" : "other", () -> ask(port));
        }
    }

    public static void ownerWritesToFullPipe() throws Exception {
        var out = new FileOutputStream(Cast.unreadPipe());
        Fixture.Task write = () -> {
            synchronized (Incidents.class) {
                out.write(new byte[1 << 20]);
            }
        };
        Cast.blocked(Cast.platform("cause", write));
        Cast.platform("victim", write);
    }

    public static void childOutputUnread() throws Exception {
        Process child = new ProcessBuilder("head", "-c", "1000000", "/dev/zero").start();
        Cast.platform("cause", child::waitFor);
    }

    public static void carriersSpin() {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "1");
        var stage = new AtomicInteger();
        Cast.blocked(Cast.virtual("victim", () -> {
            // It is overdue once the carrier is taken.
            while (stage.get() == 0) {
                Thread.sleep(20);
            }
        }));
        Cast.virtual("cause", () -> {
            stage.set(1);
            while (!neverSet) {
                Thread.onSpinWait();
            }
        });
        Fixture.await(() -> stage.get() == 1);
        Cast.virtual("victim", () -> {});
    }

    private static final Map<String, String> CACHE = new ConcurrentHashMap<>();

    public static void computesCross() {
        var bothInside = new CyclicBarrier(2);
        for (var keys : List.of(List.of("a", "b"), List.of("b", "a"))) {
            Cast.platform("cause", () -> CACHE.computeIfAbsent(keys.get(0), key -> {
                Fixture.unchecked(bothInside::await).run();
                return CACHE.computeIfAbsent(keys.get(1), String::valueOf);
            }));
        }
    }

    public static void exitUnderLock() {
        var state = new ReentrantLock();
        Runtime.getRuntime().addShutdownHook(new Thread(state::lock, "cause"));
        Cast.blocked(Cast.platform("cause", () -> {
            state.lock();
            System.exit(1);
        }));
    }

    public static void hookAwaitsLatch() {
        Runtime.getRuntime().addShutdownHook(new Thread(Fixture.unchecked(new CountDownLatch(1)::await), "cause"));
        Cast.blocked(Cast.platform("victim", () -> System.exit(1)));
    }

    /** A pool in a library that jweft has never heard of. */
    private static final class Mailbox {
        private final ArrayDeque<String> letters = new ArrayDeque<>();

        String next() throws InterruptedException {
            synchronized (letters) {
                while (letters.isEmpty()) {
                    letters.wait();
                }
                return letters.remove();
            }
        }
    }

    public static void unknownWait() {
        var mailbox = new Mailbox();
        for (int i = 0; i < 3; i++) {
            Cast.platform("waiter", mailbox::next);
        }
    }

    public static void allIdle() throws Exception {
        for (int i = 0; i < 187; i++) {
            ExecutorService pool = Executors.newFixedThreadPool(1, Cast.workers("idle"));
            pool.submit(() -> {}).get();
            Cast.KEPT.add(pool);
        }
        var journal = new Journal();
        Cast.several(2, "idle", () -> journal.drain(() -> {}));
        Cast.several(2, "sleeper", () -> Thread.sleep(1_000_000));
        var server = new java.net.ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Cast.several(3, "listener", server::accept);
    }

    public static void ownerAwaitsClient() throws Exception {
        var server = new java.net.ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        var lock = new ReentrantLock();
        Cast.blocked(Cast.platform("cause", () -> {
            lock.lock();
            server.accept();
            lock.unlock();
        }));
        Cast.several(2, "victim", lock::lock);
    }

    public static void closeAwaitsPendingRead() throws Exception {
        var console = new java.io.InputStreamReader(new java.io.PipedInputStream(new java.io.PipedOutputStream()));
        Cast.blocked(Cast.platform("cause", () -> {
            while (console.read() >= 0) {}
        }));
        Cast.blocked(Cast.platform("victim", console::close));
    }

    public static void mainStays() throws Exception {
        Cast.platform("announcer", () -> System.out.println("@@ ready"));
        Thread.currentThread().join();
    }

    public static void longChain() {
        var previous = new ReentrantLock();
        var first = previous;
        Cast.blocked(Cast.virtual("cause", () -> {
            first.lock();
            Thread.sleep(1_000_000);
        }));
        var holding = new AtomicInteger();
        var go = new CountDownLatch(1);
        for (int i = 0; i < 3000; i++) {
            ReentrantLock wanted = previous, own = new ReentrantLock();
            Thread.startVirtualThread(Fixture.unchecked(() -> {
                own.lock();
                holding.incrementAndGet();
                go.await();
                wanted.lock();
            }));
            previous = own;
        }
        Fixture.await(() -> holding.get() == 3000);
        go.countDown();
    }
}
