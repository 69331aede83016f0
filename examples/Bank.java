import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A small service that has gone wrong, to try jweft on: {@code java examples/Bank.java}.
 *
 * <p>Clerks are parked for want of work, sessions sleep, a class initialiser pins its carrier, and
 * two transfers have deadlocked with customers queued behind them. The workers of a pool wait for
 * an archive server that never answers, with statements queued for them. It ends after an hour.
 */
public class Bank {
    static final BlockingQueue<Runnable> REQUESTS = new LinkedBlockingQueue<>();
    static final CountDownLatch BOTH_DEBITED = new CountDownLatch(2);
    static final ExecutorService ARCHIVE = Executors.newFixedThreadPool(4);
    static ServerSocket archiveServer;

    static class Account {
        final ReentrantLock lock = new ReentrantLock();
        long cents = 10_000;

        long balance() {
            lock.lock();
            try {
                return cents;
            } finally {
                lock.unlock();
            }
        }

        Account transfer(Account to, long amount) throws InterruptedException {
            lock.lock();
            try {
                cents -= amount;
                BOTH_DEBITED.countDown();
                BOTH_DEBITED.await();
                to.credit(amount);
                return to;
            } finally {
                lock.unlock();
            }
        }

        void credit(long amount) {
            lock.lock();
            try {
                cents += amount;
            } finally {
                lock.unlock();
            }
        }
    }

    static class ExchangeRates {
        static final double EURO = download();

        static double download() {
            idle();
            return 1.1;
        }
    }

    static Object serve() throws InterruptedException {
        while (true) {
            REQUESTS.take().run();
        }
    }

    static int printStatement() throws Exception {
        return ARCHIVE.submit(Bank::fetchStatement).get();
    }

    static int fetchStatement() throws Exception {
        try (Socket socket = new Socket(archiveServer.getInetAddress(), archiveServer.getLocalPort())) {
            return socket.getInputStream().read();
        }
    }

    static Object keepSession() {
        idle();
        return "expired";
    }

    static void idle() {
        try {
            Thread.sleep(Duration.ofHours(1));
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    static Thread start(String name, Callable<?> task) {
        return Thread.ofVirtual().name(name).start(() -> {
            try {
                task.call();
            } catch (Exception error) {
                error.printStackTrace();
            }
        });
    }

    public static void main(String[] args) throws Exception {
        // One carrier will be pinned, so a small machine needs more than its share.
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "3");
        Account alice = new Account();
        Account bob = new Account();
        Thread rates = start("exchange-rates", () -> ExchangeRates.EURO);
        for (int i = 0; i < 1000; i++) {
            start("session-" + i, Bank::keepSession);
        }
        for (int i = 0; i < 200; i++) {
            start("clerk-" + i, Bank::serve);
        }
        archiveServer = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        for (int i = 0; i < 60; i++) {
            start("statement-" + i, Bank::printStatement);
        }
        start("alice-pays-bob", () -> alice.transfer(bob, 500));
        start("bob-pays-alice", () -> bob.transfer(alice, 700));
        BOTH_DEBITED.await();
        for (int i = 0; i < 40; i++) {
            start("customer-" + i, alice::balance);
        }
        while (alice.lock.getQueueLength() < 41 || !bob.lock.hasQueuedThreads()
                || rates.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(10);
        }
        Thread.sleep(200);
        System.out.println("The bank is stuck, in process " + ProcessHandle.current().pid());
        idle();
        System.exit(0);
    }
}
