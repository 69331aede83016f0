import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Healthy futures that a peer, a child process or the clock will complete, and one that only looks so. */
public class Outside {
    static final List<Object> KEPT = new ArrayList<>();

    static void start(String name, Callable<?> body) {
        new Thread(() -> {
            try {
                body.call();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name).start();
    }

    static int onReply(HttpResponse<String> reply) {
        return reply.statusCode();
    }

    static int onExit(Process child) {
        return child.exitValue();
    }

    static String later() {
        return "";
    }

    static Object onSignal(Object signal) {
        return signal;
    }

    static ServerSocket listen() throws Exception {
        ServerSocket server = new ServerSocket(0, 9, InetAddress.getByName("127.0.0.1"));
        KEPT.add(server);
        return server;
    }

    static HttpRequest request(ServerSocket server) {
        return HttpRequest.newBuilder(URI.create("http://user:secret@127.0.0.1:" + server.getLocalPort() + "/")).build();
    }

    /** Reads the start of a request, and sends no more than this. */
    static void serve(ServerSocket server, String reply) throws Exception {
        java.net.Socket client = server.accept();
        client.getInputStream().read();
        client.getOutputStream().write(reply.getBytes());
        KEPT.add(client);
    }

    /** A real hang: the request needs the very worker that waits for its reply. */
    static void sendOnOwnExecutor(ServerSocket server) throws Exception {
        ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(1, it -> new Thread(it, "worker"));
        HttpClient client = HttpClient.newBuilder().executor(pool).build();
        pool.submit(() -> client.send(request(server), BodyHandlers.ofString()));
        while (pool.getQueue().isEmpty()) Thread.sleep(1);
    }

    public static void main(String[] arguments) throws Exception {
        ServerSocket silent = listen(), slow = listen();
        if (arguments.length > 0) {
            sendOnOwnExecutor(silent);
            Fixture.ready();
            return;
        }
        HttpClient client = HttpClient.newHttpClient();
        client.sendAsync(request(silent), BodyHandlers.ofString()).thenApply(Outside::onReply);
        serve(silent, "");
        start("send", () -> client.send(request(silent), BodyHandlers.ofString()));
        serve(silent, "");
        start("body", () -> client.sendAsync(request(slow), BodyHandlers.ofString()).thenApply(Outside::onReply).join());
        serve(slow, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");

        Process child = new ProcessBuilder("cat").start();
        child.onExit().thenApply(Outside::onExit);
        start("exit", () -> child.onExit().get());

        Executor delayed = CompletableFuture.delayedExecutor(1, TimeUnit.HOURS);
        CompletableFuture.supplyAsync(Outside::later, delayed).thenApply(String::trim);
        start("delayed", () -> CompletableFuture.supplyAsync(Outside::later, delayed).thenApply(String::trim).join());
        CompletableFuture<String> alarm = new CompletableFuture<>();
        delayed.execute(() -> alarm.complete(""));
        start("alarm", () -> alarm.join());

        // It has the class of the client's futures, and nothing to do with a peer.
        CompletableFuture<Object> signal = client.sendAsync(request(slow), BodyHandlers.discarding()).newIncompleteFuture();
        serve(slow, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        KEPT.addAll(List.of(client, child, signal));
        start("signal", () -> signal.thenApply(Outside::onSignal).join());

        Fixture.on("outside", () -> silent.getLocalPort() + " " + slow.getLocalPort() + " " + child.pid());
        Fixture.ready();
    }
}
