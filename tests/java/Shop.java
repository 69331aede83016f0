import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.LoggerContext;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import org.apache.catalina.startup.Tomcat;
import org.slf4j.LoggerFactory;
import org.slf4j.MDC;

/** The parts of a service: Tomcat, HikariCP, H2 and Logback. */
public final class Shop {
    static final String URL = "jdbc:h2:mem:orders;DB_CLOSE_DELAY=-1;USER=shop;PASSWORD=hunter2";

    interface Handler {
        void serve(String trace) throws Exception;
    }

    private Shop() {}

    static void silenceLogs() {
        var root = ((LoggerContext) LoggerFactory.getILoggerFactory()).getLogger("ROOT");
        root.detachAndStopAllAppenders();
        root.setLevel(Level.ERROR);
        java.util.logging.LogManager.getLogManager().reset();
    }

    /** The SQL function `nap`. */
    public static void nap(long millis) throws InterruptedException {
        Thread.sleep(millis);
    }

    /** A pool that has made all its connections. */
    static HikariDataSource hikari(int size) throws Exception {
        var pool = new HikariDataSource();
        pool.setPoolName("orders-db");
        pool.setJdbcUrl(URL);
        pool.setMaximumPoolSize(size);
        pool.setConnectionTimeout(3_600_000);
        try (var connection = pool.getConnection()) {
            connection.createStatement().execute("create alias if not exists nap for 'Shop.nap'");
        }
        Fixture.await(() -> pool.getHikariPoolMXBean().getTotalConnections() == size);
        return pool;
    }

    /** Starts a server with so many workers, or on virtual threads for 0, and returns its port. */
    static int tomcat(int workers, Handler handler) throws Exception {
        var tomcat = new Tomcat();
        tomcat.setPort(0);
        var connector = tomcat.getConnector();
        connector.setProperty("address", "127.0.0.1");
        if (workers == 0) {
            connector.setProperty("useVirtualThreads", "true");
        } else {
            connector.setProperty("maxThreads", "" + workers);
        }
        var context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "shop", new HttpServlet() {
            @Override
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws ServletException {
                MDC.put("trace", request.getQueryString());
                try {
                    handler.serve(request.getQueryString());
                } catch (Exception error) {
                    throw new ServletException(error);
                } finally {
                    MDC.clear();
                }
            }
        }).addMapping("/");
        tomcat.start();
        return connector.getLocalPort();
    }

    /** Sends a request, and doesn't wait for the reply. */
    static Socket request(int port, String trace) throws IOException {
        var socket = new Socket(InetAddress.getLoopbackAddress(), port);
        socket.getOutputStream().write(("GET /?" + trace + " HTTP/1.0\r\n\r\n").getBytes());
        return socket;
    }
}
