/** Bare continuations in each state, none nested in another. It needs java.base/jdk.internal.vm exported. */
public final class Generators {
    static final Object LEFT = new Object();
    static final Object RIGHT = new Object();

    static void both(Object first, Object second, java.util.concurrent.Phaser phaser) {
        synchronized (first) {
            phaser.arriveAndAwaitAdvance();
            synchronized (second) {
                throw new IllegalStateException("no deadlock");
            }
        }
    }

    static void host(Runnable task) {
        Nested.run(Nested.continuation("running", task));
    }

    public static void main(String[] args) throws Exception {
        Nested.type = Class.forName("jdk.internal.vm.Continuation");
        Nested.scope = Class.forName("jdk.internal.vm.ContinuationScope").getConstructor(String.class).newInstance("test");
        Nested.run(Nested.continuation("suspended", Nested::generate));
        Nested.run(Nested.continuation("done", () -> {}));
        Nested.continuation("new", () -> {});

        // One side of this deadlock is inside a continuation.
        var phaser = new java.util.concurrent.Phaser(2);
        Thread host = Thread.ofPlatform().name("host").start(() -> host(() -> both(LEFT, RIGHT, phaser)));
        Thread other = Thread.ofPlatform().name("other").start(() -> both(RIGHT, LEFT, phaser));
        // The VM's own getState() of the host may speak of the frames beneath the continuation.
        Fixture.await(other, Thread.State.BLOCKED);
        Fixture.ready();
    }
}
