import java.net.URI;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Threads that keep their requests in each of the usual places. */
public final class Requests {
    record Order(String customer, long number, String dbPassword) {}

    record Login(String user, int pass, List<String> credentials) {}

    private static final ThreadLocal<Object> CURRENT = new ThreadLocal<>();
    private static final ThreadLocal<Object> PASSWORD = new ThreadLocal<>();
    private static final ScopedValue<String> TRACE = ScopedValue.newInstance();

    public static void main(String[] args) {
        serve("text", () -> CURRENT.set("trace-1"));
        serve("record", () -> CURRENT.set(new Order("trace-2", 1234, "hunter2")));
        serve("map", () -> CURRENT.set(Map.of("trace", "trace-3", "db", "jdbc:mysql://shop:hunter2@db/orders")));
        serve("odd", () -> CURRENT.set("\u001b[2J\ntrace-4" + "x".repeat(1_000_000)));
        serve("scoped", () -> ScopedValue.where(TRACE, "trace-5").run(Fixture::parkForever));
        serve("logback", () -> org.slf4j.MDC.put("trace", "trace-6"));
        serve("log4j", () -> org.apache.logging.log4j.ThreadContext.put("trace", "trace-7"));
        serve("log4j-stack", () -> org.apache.logging.log4j.ThreadContext.push("trace-8"));
        serve("list", () -> CURRENT.set(List.of("a", List.of("b"), Collections.unmodifiableList(new LinkedList<>(List.of("c"))))));
        serve("long-list", () -> CURRENT.set(new ArrayList<>(Collections.nCopies(1000, "x"))));
        serve("optional", () -> CURRENT.set(Optional.of("trace-9")));
        serve("builder", () -> CURRENT.set(new StringBuilder("trace-10 and more").delete(8, 99)));
        serve("wide-builder", () -> CURRENT.set(new StringBuffer("\u20ac pwd=hunter2")));
        serve("uri", () -> CURRENT.set(URI.create("http://shop:hunter2@db/orders")));
        serve("login", () -> CURRENT.set(new Login("ada", 1234, List.of("hunter2"))));
        serve("passwords", () -> PASSWORD.set(Map.of("db", "hunter2")));
        serve("none", () -> {});
        Fixture.ready();
    }

    private static void serve(String name, Runnable begin) {
        Cast.several(2, name, () -> {
            begin.run();
            Fixture.parkForever();
        });
    }
}
