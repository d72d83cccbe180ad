import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.sql.DriverManager;
import java.sql.Statement;

/**
 * Hive's metastore server, on a Derby in memory. Arguments: its JDBC URL, the port, and perhaps a
 * schema script. Each line of standard input is then run on that database, and answered with the
 * number of rows that it changed.
 */
public class MiniMetastore {
  public static void main(String[] args) throws Exception {
    // First, since a logger keeps the stream that it finds.
    PrintStream answers = System.out;
    System.setOut(System.err);
    listenOnLoopbackOnly();
    Statement database = DriverManager.getConnection(args[0], "APP", "mine").createStatement();
    if (args.length > 2) {
      String script = String.join("\n", Files.readAllLines(Paths.get(args[2])));
      for (String sql : script.replaceAll("--.*", "").split(";")) {
        if (!sql.trim().isEmpty()) database.execute(sql);
      }
    }
    new Thread(() -> serve(args[1])).start();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String sql; (sql = requests.readLine()) != null; ) {
      answers.println(database.executeUpdate(sql));
    }
    Runtime.getRuntime().halt(0);
  }

  private static void serve(String port) {
    try {
      Class.forName("org.apache.hadoop.hive.metastore.HiveMetaStore")
          .getMethod("main", String[].class)
          .invoke(null, (Object) new String[] {"-p", port});
    } catch (ReflectiveOperationException failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  /** Servers before 4.0 always bind the wildcard address, so this JVM's becomes 127.0.0.1. */
  private static void listenOnLoopbackOnly() throws Exception {
    Field holder = InetAddress.class.getDeclaredField("holder");
    holder.setAccessible(true);
    Object wildcard = holder.get(new InetSocketAddress(0).getAddress());
    Field address = wildcard.getClass().getDeclaredField("address");
    address.setAccessible(true);
    address.setInt(wildcard, 0x7f000001);
    if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
      throw new IllegalStateException("this JVM would listen on every interface");
    }
  }
}
