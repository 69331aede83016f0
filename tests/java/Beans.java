import java.lang.management.ManagementFactory;
import java.util.stream.Collectors;

/** Answers "beans" with what OpenJ9's management beans say of it, as JSON. */
public final class Beans {
    static String account() {
        String options = ManagementFactory.getRuntimeMXBean().getInputArguments().stream()
                .map(it -> '"' + it + '"').collect(Collectors.joining(","));
        String collections = ManagementFactory.getGarbageCollectorMXBeans().stream()
                .map(it -> '"' + it.getName() + "\":[" + it.getCollectionCount() + "," + it.getCollectionTime() / 1000.0 + "]")
                .collect(Collectors.joining(","));
        long classes = ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(it -> it.getName().equals("class storage")).findAny().orElseThrow().getUsage().getUsed();
        return "{\"options\":[" + options + "],\"collections\":{" + collections + "},\"class storage\":" + classes + "}";
    }

    public static void main(String[] args) {
        Fixture.on("beans", Beans::account);
        Fixture.ready();
    }
}
