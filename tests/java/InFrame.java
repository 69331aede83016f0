/** Parks beneath a frame in which OpenJ9's compiler allocates a box, and only that box holds the one `Held`. */
public final class InFrame {
    static final class Held { }

    static final class Box {
        Object held;
    }

    static volatile Object offered;
    static volatile boolean stops;
    static volatile int sink;

    static void pause() {
        if (stops) {
            Fixture.ready();
        }
    }

    static int hot(int turn) {
        // An array that is indexed by a variable keeps the compiler from taking the box apart.
        Box[] boxes = new Box[2];
        Box box = new Box();
        box.held = offered;
        offered = null;
        boxes[turn & 1] = box;
        pause();
        Box other = boxes[turn >> 1 & 1];
        return other == null ? 0 : other.held == null ? 1 : 2;
    }

    static void offer() {
        offered = new Held();
        stops = true;
    }

    public static void main(String[] args) {
        for (int turn = 0; turn < 100_000; turn++) {
            sink += hot(turn);
        }
        offer();
        sink += hot(0);
    }
}
