/** Threads past jweft's limits, beside an ordinary one. The argument is the depth of a recursion. */
public final class Extremes {
    static void descend(int depth) {
        if (depth == 0) {
            Fixture.parkForever();
        }
        descend(depth - 1);
    }

    static void start(Thread.Builder builder, Runnable task) {
        Fixture.await(builder.start(task), Thread.State.WAITING);
    }

    public static void main(String[] args) {
        start(Thread.ofVirtual().name("x".repeat((1 << 20) + 1)), Fixture::parkForever);
        start(Thread.ofVirtual().name("ordinary"), Fixture::parkForever);
        start(Thread.ofPlatform().name("deep").stackSize(1 << 30), () -> descend(Integer.parseInt(args[0])));
        Fixture.ready();
    }
}
