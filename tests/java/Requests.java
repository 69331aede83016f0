import java.util.Map;

/** Threads that keep their requests in each of the usual places. */
public final class Requests {
    record Order(String customer, long number, String dbPassword) {}

    private static final ThreadLocal<Object> CURRENT = new ThreadLocal<>();
    private static final ScopedValue<String> TRACE = ScopedValue.newInstance();

    public static void main(String[] args) {
        serve("text", () -> CURRENT.set("trace-1"));
        serve("record", () -> CURRENT.set(new Order("trace-2", 1234, "hunter2")));
        serve("map", () -> CURRENT.set(Map.of("trace", "trace-3", "db", "jdbc:mysql://shop:hunter2@db/orders")));
        serve("odd", () -> CURRENT.set("\u001b[2J\ntrace-4" + "x".repeat(1_000_000)));
        serve("scoped", () -> ScopedValue.where(TRACE, "trace-5").run(Fixture::parkForever));
        serve("logback", () -> org.slf4j.MDC.put("trace", "trace-6"));
        serve("log4j", () -> org.apache.logging.log4j.ThreadContext.put("trace", "trace-7"));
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
