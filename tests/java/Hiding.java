import java.util.HashMap;

/** Names that several fields share. Each method notes what javac makes of them, calls the next, and
 * uses its object afterwards, which keeps that in its frame. */
public final class Hiding {
    static final StringBuilder SEEN = new StringBuilder();
    static int count = 1000;
    int x = 77, threshold = 78, tag = 79;

    static class Base {
        private static int count = 1;
        static int tag = 2;
        private int x = 3;
        int y = 4;

        void inBase(Base other) {
            note("inBase", "x", x, "this.x", this.x, "this.y", this.y, "other.y", other.y, "count", count);
            Fixture.on("seen", () -> SEEN);
            new Thread(Fixture::ready).start();
            Fixture.parkForever();
            y += other.y;
        }
    }

    class Inner extends Base {
        int y = 5;

        void inInner() {
            note("inInner", "x", x, "count", count, "tag", tag, "y", y, "super.y", super.y);
            inBase(this);
            y++;
        }
    }

    class Table extends HashMap<String, String> {
        void inTable() {
            note("inTable", "threshold", threshold, "tag", tag);
            new Inner().inInner();
            clear();
        }
    }

    static void note(String method, Object... pairs) {
        for (int i = 0; i < pairs.length; i += 2) {
            SEEN.append(method + " " + pairs[i] + " " + pairs[i + 1] + "|");
        }
    }

    public static void main(String[] args) {
        new Hiding().new Table().inTable();
    }
}
