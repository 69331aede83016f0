import static java.lang.Thread.State.WAITING;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Platform threads whose outermost frames refer to one object, far beneath the frames that run. */
public final class Stale {
    private static final List<Object> SURVIVORS = new ArrayList<>();
    private static volatile Object garbage;
    private static volatile int wakes;

    /** The arguments are the number of threads and their depth. */
    public static void main(String[] args) {
        Thread[] threads = new Thread[Integer.parseInt(args[0])];
        litter();
        String text = "shared by ".concat(args[0]);
        litter();
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> hold(text, Integer.parseInt(args[1])), "holder-" + i);
            threads[i].start();
            Fixture.await(threads[i], WAITING);
        }
        Fixture.on("wake", () -> {
            int before = wakes;
            LockSupport.unpark(threads[0]);
            Fixture.await(() -> wakes > before && threads[0].getState() == WAITING);
            return "woken";
        });
        Churn.offer();
        Fixture.ready();
    }

    /** Leaves pages that are almost all garbage, which a collector finds worth emptying. */
    private static void litter() {
        for (int i = 0; i < 6000; i++) {
            garbage = new byte[1024];
            if (i % 500 == 0) {
                SURVIVORS.add(garbage);
            }
        }
    }

    private static int hold(String outer, int depth) {
        return descend(depth, new String[] {outer}) + outer.length();
    }

    private static int descend(int depth, String[] box) {
        return depth == 0 ? rest(box[0]) : descend(depth - 1, box) + 1;
    }

    private static int rest(String inner) {
        while (!inner.isEmpty()) {
            LockSupport.park();
            wakes++;
        }
        return 0;
    }
}
