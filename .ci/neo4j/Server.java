import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.neo4j.dbms.api.DatabaseManagementServiceBuilder;

/** Neo4j with Bolt on a free loopback port. It writes its address to FOLDER/uri when ready. */
public class Server {
    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        String address;
        try (var probe = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
            address = "127.0.0.1:" + probe.getLocalPort();
        }
        Path settings = Files.write(folder.resolve("neo4j.conf"), List.of(
                "server.bolt.enabled=true",
                "server.bolt.listen_address=" + address,
                "server.bolt.advertised_address=" + address,
                "server.bolt.telemetry.enabled=false",
                "dbms.usage_report.enabled=false",
                "dbms.security.auth_enabled=true",
                "db.tx_log.preallocate=false",
                "server.memory.pagecache.size=512m"));
        var server = new DatabaseManagementServiceBuilder(folder)
                .loadPropertiesFromFile(settings)
                .build();
        Runtime.getRuntime().addShutdownHook(new Thread(server::shutdown));
        server.database("system").executeTransactionally(
                "ALTER USER neo4j SET PASSWORD $password CHANGE NOT REQUIRED",
                Map.of("password", System.getenv("NEO4J_TEST_PASSWORD")));
        Files.writeString(folder.resolve("uri"), "bolt://" + address);
        Thread.currentThread().join();
    }
}
