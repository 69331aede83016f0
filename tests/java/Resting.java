/** A program that only sleeps. It reads no requests, since a thread dump would show that as a wait for input. */
public final class Resting {
    public static void main(String[] args) throws Exception {
        System.out.println("@@ ready");
        Thread.sleep(600_000);
    }
}
