import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ThreadFactory;

/**
 * Starts the threads of a staged hang. Their names tell the test who is to blame ("cause") and who is merely held up
 * ("victim").
 */
final class Cast {
    /** What must not be collected, and so closed. */
    static final List<Object> KEPT = new CopyOnWriteArrayList<>();

    private Cast() {}

    static Thread platform(String name, Fixture.Task task) {
        return Fixture.track(Thread.ofPlatform().daemon().name(name).start(Fixture.unchecked(task)));
    }

    static Thread virtual(String name, Fixture.Task task) {
        return Fixture.track(Thread.ofVirtual().name(name).start(Fixture.unchecked(task)));
    }

    /** Starts threads of both kinds by turns, and returns once each waits. */
    static void several(int count, String name, Fixture.Task task) {
        for (int i = 0; i < count; i++) {
            blocked(i % 2 == 0 ? platform(name, task) : virtual(name, task));
        }
    }

    static ThreadFactory workers(String name) {
        return task -> Thread.ofPlatform().daemon().name(name).unstarted(task);
    }

    /** Returns once the thread waits or naps, or is in a native call that reads, writes or opens. */
    static Thread blocked(Thread thread) {
        Fixture.await(() -> {
            StackTraceElement[] frames = thread.getStackTrace();
            boolean inCall = frames.length > 0 && frames[0].isNativeMethod()
                    && frames[0].getMethodName().matches("poll|accept|read0|write0|writeBytes|readBytes|open0")
                    && !Fixture.isIn(thread, "loadClass");
            return inCall || Fixture.isIn(thread, "parkNanos") || thread.getState() != Thread.State.RUNNABLE;
        });
        return thread;
    }

    /** The port of a peer that takes connections and never answers. The request "port" + suffix tells it. */
    static int deadPeer(String suffix) throws IOException {
        var server = new ServerSocket(0, 200, InetAddress.getLoopbackAddress());
        KEPT.add(server);
        Fixture.on("port" + suffix, server::getLocalPort);
        return server.getLocalPort();
    }

    /** A named pipe that is open for reading, and never read. */
    static String unreadPipe() throws Exception {
        new ProcessBuilder("mkfifo", "service.log").start().waitFor();
        KEPT.add(new java.io.RandomAccessFile("service.log", "rw"));
        return "service.log";
    }

    /** Runs the public static method that the first argument names, and reports that it is done. */
    static void play(Class<?> scenes, String[] args) throws Exception {
        Fixture.track(Thread.currentThread());
        scenes.getMethod(args[0]).invoke(null);
        System.out.println("@@ ready");
        // A thread that is parked on nothing would count as a wait that is not understood.
        Thread.sleep(Long.MAX_VALUE);
    }
}
