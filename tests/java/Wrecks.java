import java.io.RandomAccessFile;
import java.lang.reflect.Field;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import sun.misc.Unsafe;

/** Crashes on request: in compiled code, in one of the VM's stubs, or on a mapped file that has been cut short. */
public final class Wrecks {
    static Unsafe unsafe;

    static void poke(long address) {
        unsafe.putInt(address, 1);
    }

    static long sum(java.util.zip.Checksum checksum, MappedByteBuffer bytes) {
        checksum.update(bytes.rewind());
        return checksum.getValue();
    }

    static long sumCutFile(java.util.zip.Checksum checksum, int warmings) throws Exception {
        try (RandomAccessFile file = new RandomAccessFile("ledger data.bin", "rw")) {
            MappedByteBuffer bytes = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 3 * 4096);
            for (int i = 0; i < warmings; i++) {
                sum(checksum, bytes);
            }
            file.setLength(2 * 4096);
            return sum(checksum, bytes);
        }
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        Fixture.on("compiled", () -> {
            long memory = unsafe.allocateMemory(8);
            for (int i = 0; i <= 50_000; i++) {
                poke(i < 50_000 ? memory : 0x40);
            }
            return "survived";
        });
        Fixture.on("stub", () -> sumCutFile(new CRC32(), 20_000));
        Fixture.on("file", () -> sumCutFile(new Adler32(), 0));
        Fixture.ready();
    }
}
