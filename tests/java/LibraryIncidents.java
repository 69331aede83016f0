import ch.qos.logback.classic.AsyncAppender;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.encoder.PatternLayoutEncoder;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.Appender;
import ch.qos.logback.core.FileAppender;
import io.netty.channel.DefaultEventLoop;
import io.netty.util.concurrent.Promise;
import java.net.InetAddress;
import java.net.Socket;
import java.sql.Connection;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import javax.sql.DataSource;
import okhttp3.Call;
import okhttp3.Callback;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import org.apache.commons.dbcp2.BasicDataSource;
import org.apache.commons.pool2.BasePooledObjectFactory;
import org.apache.commons.pool2.PooledObject;
import org.apache.commons.pool2.impl.DefaultPooledObject;
import org.apache.commons.pool2.impl.GenericObjectPool;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.logging.log4j.core.config.builder.api.ConfigurationBuilderFactory;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.slf4j.LoggerFactory;

/** Hangs in real libraries. The argument names one of the public methods. */
public final class LibraryIncidents {
    public static void main(String[] args) throws Exception {
        // An older library pins a carrier for each thread that it blocks.
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        Shop.silenceLogs();
        Cast.play(LibraryIncidents.class, args);
    }

    /** Four connections: one is leaked, and three run slow queries for Tomcat's virtual threads. */
    public static void slowQueriesAndLeak() throws Exception {
        var pool = Shop.hikari(4);
        Cast.KEPT.add(pool.getConnection());
        int port = Shop.tomcat(0, trace -> {
            Thread.currentThread().setName("victim");
            Fixture.track(Thread.currentThread());
            try (var connection = pool.getConnection(); var query = connection.prepareStatement("call nap(?) -- totals")) {
                Thread.currentThread().setName("cause");
                query.setLong(1, 1_000_000);
                query.execute();
            }
        });
        for (int i = 0; i < 63; i++) {
            Cast.KEPT.add(Shop.request(port, "trace-" + i));
        }
        Fixture.await(() -> pool.getHikariPoolMXBean().getThreadsAwaitingConnection() == 60);
    }

    private static void borrowTwice(DataSource pool) {
        var allHold = new CountDownLatch(1);
        var holding = new CountDownLatch(2);
        Cast.several(2, "cause", () -> {
            try (Connection first = pool.getConnection()) {
                holding.countDown();
                allHold.await();
                pool.getConnection().close();
                first.commit();
            }
        });
        Fixture.unchecked(holding::await).run();
        allHold.countDown();
        Cast.several(4, "victim", () -> pool.getConnection().close());
    }

    public static void hikariTwice() throws Exception {
        borrowTwice(Shop.hikari(2));
    }

    public static void dbcpTwice() throws Exception {
        var pool = new BasicDataSource();
        pool.setUrl(Shop.URL);
        pool.setMaxTotal(2);
        pool.getConnection().close();
        borrowTwice(pool);
    }

    public static void commonsPoolAwaitsPeer() throws Exception {
        int port = Cast.deadPeer("");
        var pool = new GenericObjectPool<>(new BasePooledObjectFactory<Socket>() {
            @Override
            public Socket create() throws Exception {
                return new Socket(InetAddress.getLoopbackAddress(), port);
            }

            @Override
            public PooledObject<Socket> wrap(Socket socket) {
                return new DefaultPooledObject<>(socket);
            }
        });
        pool.setMaxTotal(2);
        Fixture.Task call = () -> {
            Socket socket = pool.borrowObject();
            socket.getInputStream().read();
            pool.returnObject(socket);
        };
        exhaust(call, () -> pool.getNumActive() == 2);
    }

    private static void exhaust(Fixture.Task call, java.util.function.BooleanSupplier isExhausted) {
        Cast.several(2, "cause", call);
        Fixture.await(isExhausted);
        Cast.several(4, "victim", call);
    }

    public static void httpClient4AwaitsPeer() throws Exception {
        String url = "http://127.0.0.1:" + Cast.deadPeer("");
        var pool = new org.apache.http.impl.conn.PoolingHttpClientConnectionManager();
        var client = org.apache.http.impl.client.HttpClients.createMinimal(pool);
        exhaust(() -> client.execute(new org.apache.http.client.methods.HttpGet(url)), () -> pool.getTotalStats().getLeased() == 2);
    }

    @SuppressWarnings("deprecation")
    public static void httpClient5AwaitsPeer() throws Exception {
        String url = "http://127.0.0.1:" + Cast.deadPeer("");
        var pool = new org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManager();
        pool.setDefaultMaxPerRoute(2);
        var client = org.apache.hc.client5.http.impl.classic.HttpClients.custom().setConnectionManager(pool).build();
        exhaust(() -> client.execute(new org.apache.hc.client5.http.classic.methods.HttpGet(url)), () -> pool.getTotalStats().getLeased() == 2);
    }

    public static void okHttpAwaitsPeer() throws Exception {
        var request = new Request.Builder().url("http://127.0.0.1:" + Cast.deadPeer("")).build();
        var client = new OkHttpClient.Builder().readTimeout(0, TimeUnit.SECONDS).addInterceptor(chain -> {
            Thread.currentThread().setName("cause");
            return chain.proceed(chain.request());
        }).build();
        for (int i = 0; i < 12; i++) {
            client.newCall(request).enqueue(new Callback() {
                @Override
                public void onFailure(Call call, java.io.IOException error) {}

                @Override
                public void onResponse(Call call, Response response) {}
            });
        }
    }

    public static void tomcatWorkersAwaitPeer() throws Exception {
        int peer = Cast.deadPeer("");
        var busy = new CountDownLatch(3);
        int port = Shop.tomcat(3, trace -> {
            Thread.currentThread().setName("cause");
            busy.countDown();
            new Socket(InetAddress.getLoopbackAddress(), peer).getInputStream().read();
        });
        for (int i = 0; i < 8; i++) {
            Cast.KEPT.add(Shop.request(port, "trace-" + i));
        }
        busy.await();
    }

    public static void jettySubtasksInOwnPool() throws Exception {
        var pool = new QueuedThreadPool(3, 3);
        pool.setName("web");
        pool.setReservedThreads(0);
        pool.start();
        var together = new CyclicBarrier(3);
        for (int i = 0; i < 3; i++) {
            pool.execute(Fixture.unchecked(() -> {
                Thread.currentThread().setName("cause");
                together.await();
                var part = new FutureTask<>(() -> 1);
                pool.execute(part);
                part.get();
            }));
        }
    }

    public static void nettyLoopAwaitsPromise() {
        var loop = new DefaultEventLoop(Cast.workers("cause"));
        // Netty itself refuses a wait for a promise of the waiter's own loop, but not for another loop's.
        var other = new DefaultEventLoop(Cast.workers("idle"));
        loop.execute(() -> {
            Promise<String> reply = other.newPromise();
            loop.execute(() -> reply.setSuccess("pong"));
            reply.syncUninterruptibly();
        });
        Cast.several(2, "victim", () -> loop.submit(() -> {}).sync());
    }

    public static void nettyLoopAwaitsOwnPromise() {
        var loop = new DefaultEventLoop(Cast.workers("cause"));
        loop.execute(Fixture.unchecked(() -> {
            var done = new CountDownLatch(1);
            loop.submit(() -> {}).addListener(future -> done.countDown());
            done.await();
        }));
    }

    private static Appender<ILoggingEvent> pipeAppender(LoggerContext context) throws Exception {
        var encoder = new PatternLayoutEncoder();
        encoder.setContext(context);
        encoder.setPattern("%msg%n");
        encoder.start();
        var file = new FileAppender<ILoggingEvent>();
        file.setContext(context);
        file.setEncoder(encoder);
        file.setFile(Cast.unreadPipe());
        file.start();
        return file;
    }

    private static final String LONG_LINE = "x".repeat(200_000);

    public static void logbackWrites() throws Exception {
        var context = (LoggerContext) LoggerFactory.getILoggerFactory();
        var log = context.getLogger("shop");
        log.addAppender(pipeAppender(context));
        Cast.blocked(Cast.platform("cause", () -> log.error(LONG_LINE)));
        Cast.several(4, "victim", () -> log.error("line"));
    }

    private static void flood(int producers, java.util.function.Consumer<String> log) {
        log.accept(LONG_LINE);
        Fixture.await(() -> Thread.getAllStackTraces().keySet().stream().anyMatch(it -> {
            boolean writes = Fixture.isIn(it, "writeBytes") || Fixture.isIn(it, "writeBytes0");
            it.setName(writes ? "cause" : it.getName());
            return writes;
        }));
        Cast.several(producers, "victim", () -> {
            while (true) {
                log.accept("line");
            }
        });
    }

    public static void logbackAsync() throws Exception {
        var context = (LoggerContext) LoggerFactory.getILoggerFactory();
        var async = new AsyncAppender();
        async.setContext(context);
        async.setName("async");
        async.setQueueSize(16);
        async.addAppender(pipeAppender(context));
        async.start();
        context.getLogger("shop").addAppender(async);
        flood(4, context.getLogger("shop")::error);
    }

    private static void log4j(String appender, boolean disruptor) throws Exception {
        var builder = ConfigurationBuilderFactory.newConfigurationBuilder();
        builder.add(builder.newAppender("file", "File").addAttribute("fileName", Cast.unreadPipe()));
        builder.add(builder.newAppender("async", "Async").addAttribute("bufferSize", 16).addComponent(builder.newAppenderRef("file")));
        builder.add((disruptor ? builder.newAsyncRootLogger("error") : builder.newRootLogger("error")).add(builder.newAppenderRef(appender)));
        flood(disruptor ? 1 : 4, Configurator.initialize(builder.build()).getLogger("shop")::error);
    }

    public static void log4jAsync() throws Exception {
        log4j("async", false);
    }

    public static void log4jDisruptor() throws Exception {
        System.setProperty("log4j2.asyncLoggerConfigRingBufferSize", "128");
        log4j("file", true);
    }
}
