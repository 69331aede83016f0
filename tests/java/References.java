/** A virtual thread with JNI local references in two native methods. The argument is references.c's library. */
public final class References {
    static volatile boolean isHolding;

    static native void lower();

    static native void upper();

    static void callback() {
        upper();
    }

    public static void main(String[] args) {
        System.load(args[0]);
        Fixture.track(Thread.ofVirtual().name("holder").start(References::lower));
        Fixture.await(() -> isHolding);
        Fixture.ready();
    }
}
