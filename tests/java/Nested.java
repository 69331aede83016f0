import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Continuations inside threads, and on their own. It needs java.base/jdk.internal.vm exported, and uses reflection
 * since javac exports nothing under --release.
 */
public final class Nested {
    static final Map<String, Object> BARE = new LinkedHashMap<>();
    static Class<?> type;
    static Object scope;

    static Object continuation(String name, Runnable task) {
        try {
            Object made = type.getConstructor(scope.getClass(), Runnable.class).newInstance(scope, task);
            BARE.put(name, made);
            return made;
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }

    static void run(Object continuation) {
        Fixture.unchecked(() -> type.getMethod("run").invoke(continuation)).run();
    }

    static void generate() {
        Fixture.unchecked(() -> type.getMethod("yield", scope.getClass()).invoke(null, scope)).run();
    }

    static void outer(String name, Runnable rest) {
        String kept = "outer local";
        run(continuation(name + "-middle", () -> middle(name, rest)));
    }

    static void middle(String name, Runnable rest) {
        run(continuation(name + "-inner", () -> inner(rest)));
    }

    static void inner(Runnable rest) {
        String kept = "inner local";
        rest.run();
    }

    static void restElsewhere() {
        Fixture.parkForever();
    }

    static void start(Thread.Builder builder, String name, Runnable rest) {
        Fixture.await(Fixture.track(builder.name(name).start(() -> outer(name, rest))), Thread.State.WAITING);
    }

    /** The frames of the suspended continuation, as the JVM tells them. */
    static String frames() throws Exception {
        List<String> frames = new ArrayList<>();
        Method trace = type.getMethod("getStackTrace");
        for (StackTraceElement frame : (StackTraceElement[]) trace.invoke(BARE.get("suspended"))) {
            frames.add("[\"" + frame.getClassName() + "\",\"" + frame.getMethodName() + "\"," + frame.getLineNumber() + "]");
        }
        return frames.toString();
    }

    public static void main(String[] args) throws Exception {
        type = Class.forName("jdk.internal.vm.Continuation");
        scope = Class.forName("jdk.internal.vm.ContinuationScope").getConstructor(String.class).newInstance("test");
        // These two have the same frames of their own, and differ only in their innermost child's.
        start(Thread.ofVirtual(), "nested", Fixture::parkForever);
        start(Thread.ofVirtual(), "nested-too", Nested::restElsewhere);
        start(Thread.ofPlatform(), "platform", Fixture::parkForever);
        run(continuation("suspended", Nested::generate));
        run(continuation("done", () -> {}));
        continuation("new", () -> {});
        Fixture.on("frames", Nested::frames);
        Fixture.ready();
    }
}
