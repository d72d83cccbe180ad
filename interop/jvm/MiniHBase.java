import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.coprocessor.*;
import org.apache.hadoop.hbase.regionserver.HRegion;
import org.apache.hadoop.hbase.regionserver.HStore;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.UserPermission;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Pair;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hbase.thirdparty.com.google.gson.Gson;

/**
 * ZooKeeper, a master and two region servers, configured by the hbase-site.xml on the classpath.
 *
 * <p>Prints the ports of ZooKeeper and the master, then answers one request a line until stdin
 * closes. A request is a JSON array of a verb, a table and arguments; the answer is a JSON object
 * with a "result" or an "error". Bytes travel as Latin-1 strings. All of it goes through HBase's
 * own client.
 */
@SuppressWarnings("unchecked")
public final class MiniHBase {
  private static Configuration conf;
  private static LocalHBaseCluster cluster;
  private static Connection connection;
  private static Admin admin;

  public static void main(String[] args) {
    try {
      run();
    } catch (Throwable error) {
      error.printStackTrace();
    }
    // The servers' threads would keep the JVM alive.
    Runtime.getRuntime().halt(0);
  }

  private static void run() throws Exception {
    PrintStream answers = new PrintStream(System.out, true, UTF_8);
    System.setOut(System.err);
    DefaultMetricsSystem.setMiniClusterMode(true);
    conf = HBaseConfiguration.create();
    UserGroupInformation.setConfiguration(conf);
    SecurityUtil.login(conf, "hbase.master.keytab.file", "hbase.master.kerberos.principal", "localhost");
    int zookeeper = new MiniZooKeeperCluster(conf).startup(new File("zookeeper"));
    conf.setInt(HConstants.ZOOKEEPER_CLIENT_PORT, zookeeper);
    conf.set(CoprocessorHost.USER_REGION_COPROCESSOR_CONF_KEY, Gate.class.getName());
    cluster = new LocalHBaseCluster(conf, 1, 2);
    cluster.startup();
    connection = ConnectionFactory.createConnection(conf);
    admin = connection.getAdmin();
    answers.println("[" + zookeeper + "," + admin.getMaster().getPort() + "]");

    Gson json = new Gson();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      List<Object> words = json.fromJson(line, List.class);
      try {
        TableName name = TableName.valueOf((String) words.get(1));
        Object result = serve((String) words.get(0), name, words.subList(2, words.size()));
        answers.println(json.toJson(Map.of("result", result)));
      } catch (Throwable error) {
        StringWriter trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        answers.println(json.toJson(Map.of("error", trace.toString())));
      }
    }
  }

  private static Object serve(String verb, TableName name, List<Object> args) throws Exception {
    Object first = args.isEmpty() ? null : args.get(0);
    try (Table table = connection.getTable(name)) {
      switch (verb) {
        case "create" -> create(name, args);
        case "disable" -> admin.disableTable(name);
        case "grant" -> grant(name, (String) first, (String) args.get(1));
        case "put" -> put(table, (List<List<String>>) first);
        case "flush" -> admin.flush(name);
        case "compact" -> compact(name);
        case "split" -> split(name, (String) first);
        case "move" -> move(name);
        case "load" -> BulkLoadHFiles.create(conf).bulkLoad(name, new Path((String) first));
        case "hold" -> Gate.close((String) first);
        case "await" -> waitUntil(() -> Gate.reached);
        case "release" -> Gate.open.countDown();
        case "spell" -> {
          return ((List<String>) first).stream()
              .flatMap(n -> Stream.of("" + Double.parseDouble(n), "" + Float.parseFloat(n)))
              .toList();
        }
        default -> {
          return ask(verb, table);
        }
      }
    }
    return true;
  }

  private static Object ask(String verb, Table table) throws Exception {
    TableName name = table.getName();
    return switch (verb) {
      case "exists" -> admin.tableExists(name);
      case "cells" -> cells(table);
      case "gets" -> getEverything(table);
      case "families" -> families(name);
      case "starts" -> regions(name).stream().map(r -> text(r.getRegionInfo().getStartKey())).toList();
      case "files" ->
          regions(name).stream()
              .flatMap(region -> region.getStores().stream())
              .flatMap(store -> store.getStorefiles().stream())
              .map(file -> file.getPath().toString())
              .toList();
      default -> throw new IllegalArgumentException(verb);
    };
  }

  /** The arguments are each family's attributes, the split keys and the table's attributes. */
  private static void create(TableName name, List<Object> args) throws IOException {
    if (Arrays.stream(admin.listNamespaces()).noneMatch(name.getNamespaceAsString()::equals)) {
      admin.createNamespace(NamespaceDescriptor.create(name.getNamespaceAsString()).build());
    }
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name);
    for (var family : ((Map<String, Map<String, String>>) args.get(0)).entrySet()) {
      var builder = ColumnFamilyDescriptorBuilder.newBuilder(bytes(family.getKey()));
      family.getValue().forEach(builder::setValue);
      table.setColumnFamily(builder.build());
    }
    ((Map<String, String>) args.get(2)).forEach(table::setValue);
    byte[][] splits = ((List<String>) args.get(1)).stream().map(MiniHBase::bytes).toArray(byte[][]::new);
    admin.createTable(table.build(), splits.length == 0 ? null : splits);
  }

  /** Gives a user actions such as "RW" on a table, or on every table if its name is "any". */
  private static void grant(TableName name, String user, String actions) throws Exception {
    TableName acl = TableName.valueOf("hbase:acl");
    waitUntil(() -> admin.tableExists(acl) && admin.isTableAvailable(acl));
    var scope = name.getNameAsString().equals("any") ? Permission.newBuilder() : Permission.newBuilder(name);
    admin.grant(new UserPermission(user, scope.withActionCodes(bytes(actions)).build()), false);
    // ZooKeeper carries the grant to the servers.
    Thread.sleep(500);
  }

  private static Map<String, List<Object>> families(TableName name) throws IOException {
    Map<String, List<Object>> families = new TreeMap<>();
    for (ColumnFamilyDescriptor family : admin.getDescriptor(name).getColumnFamilies()) {
      families.put(
          family.getNameAsString(),
          List.of(family.getCompressionType(), family.getDataBlockEncoding(), family.getBloomFilterType()));
    }
    return families;
  }

  /** A cell with no value deletes its column. One with a sixth field has that TTL, as a tag. */
  private static void put(Table table, List<List<String>> cells) throws Exception {
    List<Mutation> changes = new ArrayList<>();
    for (List<String> cell : cells) {
      byte[] row = bytes(cell.get(0)), family = bytes(cell.get(1)), qualifier = bytes(cell.get(2));
      long time = Long.parseLong(cell.get(3));
      if (cell.get(4) == null) {
        changes.add(new Delete(row).addColumns(family, qualifier, time));
      } else {
        Put put = new Put(row).addColumn(family, qualifier, time, bytes(cell.get(4)));
        changes.add(cell.size() > 5 ? put.setTTL(Long.parseLong(cell.get(5))) : put);
      }
    }
    table.batch(changes, new Object[changes.size()]);
  }

  private static List<List<Object>> cells(Table table) throws IOException {
    List<List<Object>> cells = new ArrayList<>();
    try (ResultScanner rows = table.getScanner(new Scan().readAllVersions())) {
      rows.forEach(row -> cells.addAll(fields(row.rawCells())));
    }
    return cells;
  }

  private static List<List<Object>> fields(Cell... cells) {
    return Arrays.stream(cells)
        .map(
            cell ->
                List.<Object>of(
                    text(CellUtil.cloneRow(cell)),
                    text(CellUtil.cloneFamily(cell)),
                    text(CellUtil.cloneQualifier(cell)),
                    cell.getTimestamp(),
                    text(CellUtil.cloneValue(cell))))
        .toList();
  }

  /** Gets every row, every single column and a missing row after each; returns how many. */
  private static int getEverything(Table table) throws IOException {
    int count = 0;
    try (ResultScanner rows = table.getScanner(new Scan())) {
      for (Result row : rows) {
        byte[] key = row.getRow();
        List<Get> gets = new ArrayList<>(List.of(new Get(key), new Get(Arrays.copyOf(key, key.length + 9))));
        List<Object> expected = new ArrayList<>(List.of(fields(row.rawCells()), List.of()));
        for (Cell cell : row.rawCells()) {
          gets.add(new Get(key).addColumn(CellUtil.cloneFamily(cell), CellUtil.cloneQualifier(cell)));
          expected.add(fields(cell));
        }
        if (!expected.equals(Arrays.stream(table.get(gets)).map(got -> fields(got.rawCells())).toList())) {
          throw new AssertionError("a Get differs from the scan at " + text(key));
        }
        count += gets.size();
      }
    }
    return count;
  }

  private static List<HRegion> regions(TableName name) {
    return cluster.getRegionServers().stream()
        .flatMap(server -> server.getRegionServer().getRegions(name).stream())
        .sorted((a, b) -> RegionInfo.COMPARATOR.compare(a.getRegionInfo(), b.getRegionInfo()))
        .toList();
  }

  /** Rewrites every file, and with that every reference that a split left. */
  private static void compact(TableName name) throws Exception {
    for (HRegion region : regions(name)) {
      waitUntil(
          () -> {
            region.compact(true);
            for (HStore store : region.getStores()) {
              store.closeAndArchiveCompactedFiles();
            }
            return region.getCompactionState() == CompactionState.NONE && !region.hasReferences();
          });
    }
  }

  /** With no row, the first region splits at the mid-key of its largest file. */
  private static void split(TableName name, String row) throws Exception {
    int before = regions(name).size();
    if (row == null) {
      admin.splitRegionAsync(regions(name).get(0).getRegionInfo().getRegionName()).get();
    } else {
      admin.split(name, bytes(row));
    }
    waitUntil(() -> regions(name).size() > before && admin.getClusterMetrics().getRegionStatesInTransition().isEmpty());
  }

  /** Moves each region to the other server. */
  private static void move(TableName name) throws IOException {
    for (HRegionLocation at : connection.getRegionLocator(name).getAllRegionLocations()) {
      ServerName other =
          admin.getRegionServers().stream().filter(s -> !s.equals(at.getServerName())).findAny().orElseThrow();
      admin.move(at.getRegion().getEncodedNameAsBytes(), other);
    }
  }

  private static void waitUntil(Callable<Boolean> condition) throws Exception {
    for (int tries = 0; !condition.call(); tries++) {
      if (tries == 1500) {
        throw new AssertionError("waited for half a minute");
      }
      Thread.sleep(20);
    }
  }

  private static byte[] bytes(String text) {
    return text.getBytes(ISO_8859_1);
  }

  private static String text(byte[] bytes) {
    return new String(bytes, ISO_8859_1);
  }

  /** Holds bulk loads at a chosen step, so that a test can act in the middle of one. */
  public static final class Gate implements RegionCoprocessor, RegionObserver, BulkLoadObserver {
    static volatile String step = "";
    static volatile boolean reached;
    static volatile CountDownLatch open = new CountDownLatch(0);

    static void close(String at) {
      reached = false;
      open = new CountDownLatch(1);
      step = at;
    }

    private static void pass(String at) throws IOException {
      if (step.equals(at)) {
        reached = true;
        try {
          open.await(2, TimeUnit.MINUTES);
        } catch (InterruptedException error) {
          throw new IOException(error);
        }
      }
    }

    @Override
    public Optional<RegionObserver> getRegionObserver() {
      return Optional.of(this);
    }

    @Override
    public Optional<BulkLoadObserver> getBulkLoadObserver() {
      return Optional.of(this);
    }

    @Override
    public void prePrepareBulkLoad(ObserverContext<RegionCoprocessorEnvironment> context)
        throws IOException {
      pass("prepare");
    }

    @Override
    public void preBulkLoadHFile(
        ObserverContext<RegionCoprocessorEnvironment> context, List<Pair<byte[], String>> files)
        throws IOException {
      pass("load");
    }

    /** The files are in HBase's staging folder by now. */
    @Override
    public void preCommitStoreFile(
        ObserverContext<RegionCoprocessorEnvironment> context,
        byte[] family,
        List<Pair<Path, Path>> files)
        throws IOException {
      pass("commit");
    }
  }
}
