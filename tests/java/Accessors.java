/** Calls C code that uses JNI, round after round. The argument is the library built from accessors.c. */
public class Accessors {
    int count = 41;

    native int read();

    int callback() {
        return count;
    }

    static void run() throws InterruptedException {
        for (Accessors accessors = new Accessors(); ; Thread.sleep(10)) {
            accessors.read();
        }
    }

    public static void main(String[] args) {
        System.load(args[0]);
        Thread.ofVirtual().name("reader").start(Fixture.unchecked(Accessors::run));
        Fixture.ready();
    }
}
