import java.lang.reflect.Field;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.zip.CRC32;

/** A virtual thread that sleeps, and then spends its time in the VM's stubs. The arguments name the work. */
public final class Stubs {
    static final int SIZE = 4 << 20;
    static final ByteBuffer DIRECT = ByteBuffer.allocateDirect(2 * SIZE);
    static final byte[] BYTES = new byte[SIZE];
    static final Object[] OBJECTS = new Object[SIZE / 16];
    static final BigInteger LARGE = BigInteger.ONE.shiftLeft(2000).subtract(BigInteger.TEN);
    static sun.misc.Unsafe unsafe;
    static long memory;
    static volatile Object sink;
    static volatile int rounds;

    @SuppressWarnings("removal")
    static void work(String kind, int size) throws Exception {
        switch (kind) {
            case "copy" -> unsafe.copyMemory(memory, memory + SIZE, size);
            case "set" -> unsafe.setMemory(memory, size, (byte) 1);
            case "buffer" -> DIRECT.put(0, BYTES, 0, size);
            case "bytes" -> System.arraycopy(BYTES, 0, BYTES, 1, size - 1);
            case "objects" -> System.arraycopy(OBJECTS, 0, OBJECTS, 1, size / 16 - 1);
            case "crc" -> new CRC32().update(BYTES, 0, size);
            case "digest" -> MessageDigest.getInstance("SHA-256").update(BYTES, 0, size / 4);
            case "compare" -> sink = Arrays.mismatch(BYTES, 0, size / 2, BYTES, size / 2, size);
            case "math" -> {
                double sum = 0;
                for (int i = 0; i < size / 64; i++) {
                    sum += Math.sin(i) + Math.pow(i, 1.5);
                }
                sink = sum;
            }
            case "multiply" -> {
                for (int i = 0; i < size / 2048; i++) {
                    sink = LARGE.multiply(LARGE);
                }
            }
            default -> throw new IllegalArgumentException(kind);
        }
    }

    /** Run interpreted, it leaves dead frames on the stack, at places that vary with the round. */
    static void litter(int round, int depth) {
        if (depth > 0 && (round & 1) == 0) {
            litter(round >> 1, depth - 1);
        } else if (depth > 0) {
            litterWider(round >> 1, depth - 1, 0);
        }
    }

    static void litterWider(int round, int depth, long padding) {
        litter(round, depth);
    }

    static void descend(int depth, String kind, int size) throws Exception {
        if (depth > 0) {
            descend(depth - 1, kind, size);
            return;
        }
        for (int i = 0; i < (size == SIZE ? 50 : 1); i++) {
            work(kind, size);
        }
    }

    static void step(String kind, int size) throws Exception {
        if (size == SIZE) {
            Thread.sleep(1);
        } else {
            Thread.yield();
        }
        litter(rounds * 0x9e3779b1 >>> 8, 16);
        descend(rounds % 7, kind, size);
    }

    static void loop(String kind) throws Exception {
        for (int round = 0; ; round++) {
            step(kind, round < 20_000 && round % 4000 != 0 ? 2048 : SIZE);
            rounds = round;
        }
    }

    @SuppressWarnings("removal")
    public static void main(String[] args) throws Exception {
        Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (sun.misc.Unsafe) field.get(null);
        memory = unsafe.allocateMemory(2 * SIZE);
        Thread.ofVirtual().name("worker").start(Fixture.unchecked(() -> loop(args[0])));
        Fixture.await(() -> rounds > 20_000);
        Fixture.ready();
    }
}
