import ch.qos.logback.classic.AsyncAppender;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import io.netty.channel.DefaultEventLoopGroup;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import okhttp3.Call;
import okhttp3.Callback;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import org.apache.commons.dbcp2.BasicDataSource;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.logging.log4j.core.config.builder.api.ConfigurationBuilderFactory;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.slf4j.LoggerFactory;

/**
 * A healthy service in which every pool and queue is full: more clients than workers, more workers than connections,
 * and more log lines than the appenders write. The argument is the number of Tomcat's workers, or 0 for virtual threads.
 */
public final class BusyService {
    private static final LongAdder ROUNDS = new LongAdder();

    public static void main(String[] args) throws Exception {
        Shop.silenceLogs();
        var hikari = Shop.hikari(2);
        var dbcp = new BasicDataSource();
        dbcp.setUrl(Shop.URL);
        dbcp.setMaxTotal(2);
        var logback = slowLogback();
        var log4j = log4j();
        int port = Shop.tomcat(Integer.parseInt(args[0]), trace -> {
            try (var connection = (trace.endsWith("4") ? dbcp : hikari).getConnection()) {
                connection.createStatement().execute("call nap(2)");
            }
            logback.error(trace);
            log4j.error(trace);
        });
        httpClients("http://127.0.0.1:" + port + "/?");
        executors();
        loop(() -> logback.error("line"));
        Fixture.on("rounds", ROUNDS::sum);
        Fixture.ready();
    }

    private static org.slf4j.Logger slowLogback() {
        var context = (LoggerContext) LoggerFactory.getILoggerFactory();
        var slow = new AppenderBase<ILoggingEvent>() {
            @Override
            protected void append(ILoggingEvent event) {
                LockSupport.parkNanos(500_000);
            }
        };
        slow.start();
        var async = new AsyncAppender();
        async.setContext(context);
        async.setQueueSize(4);
        async.addAppender(slow);
        async.start();
        context.getLogger("shop").addAppender(async);
        return context.getLogger("shop");
    }

    private static org.apache.logging.log4j.Logger log4j() {
        var builder = ConfigurationBuilderFactory.newConfigurationBuilder();
        builder.add(builder.newAppender("file", "File").addAttribute("fileName", "/dev/null"));
        builder.add(builder.newAppender("async", "Async").addAttribute("bufferSize", 1).addComponent(builder.newAppenderRef("file")));
        builder.add(builder.newAsyncRootLogger("error").add(builder.newAppenderRef("async")));
        System.setProperty("log4j2.asyncLoggerConfigRingBufferSize", "128");
        return Configurator.initialize(builder.build()).getLogger("shop");
    }

    private static void httpClients(String url) {
        var four = org.apache.http.impl.client.HttpClients.createMinimal();
        loop(() -> four.execute(new org.apache.http.client.methods.HttpGet(url + "four-4"), response -> 0));
        var five = org.apache.hc.client5.http.impl.classic.HttpClients.createDefault();
        loop(() -> five.execute(new org.apache.hc.client5.http.classic.methods.HttpGet(url + "five"), response -> 0));
        var ok = new OkHttpClient.Builder().readTimeout(java.time.Duration.ZERO).connectTimeout(java.time.Duration.ZERO).build();
        loop(() -> {
            var reply = new CompletableFuture<Object>();
            ok.newCall(new Request.Builder().url(url + "ok").build()).enqueue(new Callback() {
                @Override
                public void onFailure(Call call, java.io.IOException error) {
                    reply.complete(error);
                }

                @Override
                public void onResponse(Call call, Response response) {
                    response.close();
                    reply.complete(response);
                }
            });
            reply.get();
        });
    }

    /** Workers of one pool wait for those of the next, and never for their own. */
    private static void executors() throws Exception {
        var jetty = new QueuedThreadPool(2, 2);
        jetty.setReservedThreads(0);
        jetty.start();
        var netty = new DefaultEventLoopGroup(2);
        var fixed = Executors.newFixedThreadPool(2);
        var permits = new Semaphore(3);
        Callable<Object> work = () -> {
            Thread.sleep(2);
            return null;
        };
        loop(() -> {
            var task = new FutureTask<>(() -> netty.submit(work).sync());
            jetty.execute(task);
            task.get();
        });
        loop(() -> {
            permits.acquire();
            try {
                fixed.invokeAll(List.of(work, work));
            } finally {
                permits.release();
            }
        });
        // The permit is given back by another thread, as a limit on calls in flight is.
        var inFlight = new Semaphore(2);
        loop(() -> {
            inFlight.acquire();
            var done = new CountDownLatch(1);
            netty.submit(work).addListener(future -> {
                inFlight.release();
                done.countDown();
            });
            done.await();
        });
    }

    /** Repeats the task on six virtual threads and two platform threads. */
    private static void loop(Fixture.Task task) {
        Runnable forever = Fixture.unchecked(() -> {
            while (true) {
                task.run();
                ROUNDS.increment();
            }
        });
        for (int i = 0; i < 8; i++) {
            (i < 6 ? Thread.ofVirtual() : Thread.ofPlatform()).start(forever);
        }
    }
}
