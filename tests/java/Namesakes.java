/** Threads that share one name of a million characters. The arguments count the virtual and the platform ones. */
public final class Namesakes {
    public static void main(String[] args) {
        String name = "x".repeat(999_999) + "y";
        int virtual = Integer.parseInt(args[0]);
        for (int i = 0; i < virtual + Integer.parseInt(args[1]); i++) {
            // A copy is another object with the same array of characters.
            Thread.Builder builder = i < virtual ? Thread.ofVirtual() : Thread.ofPlatform().stackSize(1 << 18);
            Fixture.await(builder.name(new String(name)).start(Fixture::parkForever), Thread.State.WAITING);
        }
        Fixture.ready();
    }
}
