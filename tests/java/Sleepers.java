import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;

/**
 * Threads that each sleep in one native call, and are named for it. The request "returned" gives
 * the calls that have returned, each with its errno.
 *
 * <p>Arguments: the library, the id of a System V semaphore, and the calls.
 */
public class Sleepers {
    private static final Map<String, Integer> RETURNED = new ConcurrentSkipListMap<>();

    static native int sleepIn(String call, int semaphore);

    public static void main(String[] args) {
        System.load(args[0]);
        int semaphore = Integer.parseInt(args[1]);
        for (int i = 2; i < args.length; i++) {
            String call = args[i];
            new Thread(() -> RETURNED.put(call, sleepIn(call, semaphore)), call).start();
        }
        Fixture.on("returned", () -> RETURNED);
        Fixture.ready();
    }
}
