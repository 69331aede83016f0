import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;

/** Small objects that die between live ones, threads that a compaction moves, and a thread that has ended. */
public final class Leftovers {
    static final class Cell {
        final long mark;
        final Object next = new int[1];

        Cell(long mark) {
            this.mark = mark;
        }
    }

    static final List<Cell> KEPT = new ArrayList<>();
    static List<Object> doomed = new ArrayList<>();

    /** Only this frame refers to the cell. */
    static void hold() {
        Cell cell = new Cell(0x4c4f43414c4f4e45L);
        while (cell.mark != 0) {
            Fixture.parkForever();
        }
    }

    /** Only this frame refers to the cell, and it never comes to rest. */
    static void spin() {
        Cell cell = new Cell(0x5350494e4e494e47L);
        spinning = true;
        while (cell.mark != zero) {}
    }

    static volatile long zero;
    static volatile boolean spinning;

    static void keep(Thread ended, Object continuation) {
        while (ended != continuation) {
            Fixture.parkForever();
        }
    }

    public static void main(String[] args) throws Exception {
        // The marks spell LIVECELL and DEADCELL.
        for (int i = 0; i < 1000; i++) {
            KEPT.add(new Cell(0x4c49564543454c4cL));
            doomed.add(new Cell(0x4445414443454c4cL));
        }
        for (int i = 0; i < 20; i++) {
            doomed.add(new byte[200_000]);
            Thread holder = Thread.ofVirtual().name("holder-" + i).start(Leftovers::hold);
            Fixture.await(Fixture.track(holder), Thread.State.WAITING);
        }
        Thread ended = Thread.ofVirtual().name("ended").start(() -> {});
        ended.join();
        Field field = ended.getClass().getDeclaredField("cont");
        field.setAccessible(true);
        Object continuation = field.get(ended);
        Thread keeper = Thread.ofPlatform().name("keeper").start(() -> keep(ended, continuation));
        Fixture.await(keeper, Thread.State.WAITING);

        Fixture.on("drop", () -> doomed = null);
        Fixture.on("spin", () -> {
            new Thread(Leftovers::spin).start();
            Fixture.await(() -> spinning);
            return "spinning";
        });
        Fixture.ready();
    }
}
