import java.io.InputStream;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;

/** Threads that park in code which the VM then replaces, or has replaced under them. It is its own agent. */
public final class Replaced {
    static class Shape {
        int sides() {
            return 0;
        }
    }

    /** Loading it invalidates the code that took Shape for final. */
    static final class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static final class Versioned {
        static String run() {
            pause();
            return "first version";
        }
    }

    static volatile boolean parks;
    static volatile Shape shape = new Shape();
    static Instrumentation instrumentation;

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            optimistic(i);
        }
        parks = true;
        both("deoptimised", () -> optimistic(42));
        both("on-stack", Replaced::longLoop);
        both("obsolete", Versioned::run);
        Class.forName("Replaced$Square");
        redefine();
        both("redefined", Versioned::run);
        Fixture.ready();
    }

    static void both(String name, Runnable task) {
        Fixture.await(Fixture.track(Thread.ofVirtual().name(name).start(task)), Thread.State.WAITING);
        Fixture.await(Thread.ofPlatform().name(name + " platform").start(task), Thread.State.WAITING);
    }

    static int optimistic(int kept) {
        pause();
        return shape.sides() + kept;
    }

    /** Called too seldom to be compiled in any way but on the stack. */
    static long longLoop() {
        long sum = 0;
        for (int i = 0; i < 1_000_000; i++) {
            sum += i;
            pauseAt(i);
        }
        return sum;
    }

    static void pauseAt(int i) {
        if (i == 900_000) {
            pause();
        }
    }

    /** Gives Versioned another constant and another source file. */
    static void redefine() throws Exception {
        try (InputStream file = Replaced.class.getResourceAsStream("Replaced$Versioned.class")) {
            String bytes = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1)
                    .replace("first version", "later version")
                    .replace("Replaced.java", "Reworked.java");
            instrumentation.redefineClasses(
                    new ClassDefinition(Versioned.class, bytes.getBytes(StandardCharsets.ISO_8859_1)));
        }
    }

    static void pause() {
        while (parks) {
            LockSupport.park();
        }
    }
}
