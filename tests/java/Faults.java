import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

/** Crashes that need no native code of the program's own, each on a virtual thread. */
public class Faults {
    private static Unsafe unsafe;

    static void poke(long address) {
        unsafe.putInt(address, 1);
    }

    static void hoard() {
        List<long[]> kept = new ArrayList<>();
        while (true) {
            kept.add(new long[1 << 20]);
        }
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        long memory = unsafe.allocateMemory(8);
        for (int i = 0; i < 50_000; i++) {
            poke(memory);
        }
        Fixture.on("poke", () -> Thread.ofVirtual().name("poke").start(() -> poke(0x10)));
        Fixture.on("hoard", () -> Thread.ofVirtual().name("hoard").start(Faults::hoard));
        Fixture.ready();
    }
}
