import java.lang.reflect.Field;

/** A carrier held up while it unmounts a thread, by the lock that `Thread.interrupt` takes. */
public final class Unmounting {
    static volatile boolean running, locked;

    public static void main(String[] args) throws Exception {
        Thread thread = Thread.ofVirtual().name("leaving").start(() -> {
            running = true;
            while (!locked) {
                Thread.onSpinWait();
            }
            Fixture.parkForever();
        });
        Field lock = Thread.class.getDeclaredField("interruptLock");
        lock.setAccessible(true);
        Fixture.await(() -> running);
        synchronized (lock.get(thread)) {
            locked = true;
            Fixture.ready();
        }
    }
}
