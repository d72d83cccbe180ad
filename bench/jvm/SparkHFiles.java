import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.spark.sql.functions.col;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.io.ImmutableBytesWritable;
import org.apache.hadoop.hbase.mapreduce.HFileOutputFormat2;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * ORC to HFiles with Snappy and a ROW Bloom filter. Arguments: INPUT OUTPUT REGIONS TIMESTAMP.
 *
 * <p>Prints a line once Spark is up, and starts the job when it reads one. It shuffles whole rows
 * in Spark's own format and makes cells only at the end, which is the fastest way to write it.
 */
public final class SparkHFiles {
  public static void main(String[] args) throws Exception {
    SparkSession spark =
        SparkSession.builder()
            .master(System.getProperty("spark.master", "local[*]"))
            .config("spark.ui.enabled", "false")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.local.dir", args[1] + "/_spark")
            .config("spark.hadoop.fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
            .getOrCreate();
    System.out.println("ready");
    System.in.read();

    Dataset<Row> rows = spark.read().orc(args[0]);
    String[] names = Arrays.stream(rows.columns()).filter(name -> !name.equals("id")).sorted().toArray(String[]::new);
    byte[][] qualifiers = Arrays.stream(names).map(name -> name.getBytes(UTF_8)).toArray(byte[][]::new);
    byte[] family = "cf".getBytes(UTF_8);
    long timestamp = Long.parseLong(args[3]);
    Column[] asText =
        Stream.concat(Stream.of("id"), Arrays.stream(names))
            .map(name -> col(name).cast("string"))
            .toArray(Column[]::new);

    Configuration conf = new Configuration(spark.sparkContext().hadoopConfiguration());
    conf.set("hbase.mapreduce.hfileoutputformat.table.name", "t");
    conf.set("hbase.hfileoutputformat.families.compression", "t%3Bcf=snappy");
    conf.set("hbase.hfileoutputformat.families.bloomtype", "t%3Bcf=ROW");
    conf.setBoolean("hbase.bulkload.locality.sensitive.enabled", false);
    rows.repartitionByRange(Integer.parseInt(args[2]), col("id"))
        .sortWithinPartitions("id")
        .select(asText)
        .queryExecution()
        .toRdd()
        .toJavaRDD()
        .flatMapToPair(
            row -> {
              byte[] key = row.getBinary(0);
              ImmutableBytesWritable wrapped = new ImmutableBytesWritable(key);
              List<Tuple2<ImmutableBytesWritable, KeyValue>> cells = new ArrayList<>(qualifiers.length);
              for (int n = 0; n < qualifiers.length; n++) {
                if (!row.isNullAt(n + 1)) {
                  cells.add(new Tuple2<>(wrapped, new KeyValue(key, family, qualifiers[n], timestamp, row.getBinary(n + 1))));
                }
              }
              return cells.iterator();
            })
        .saveAsNewAPIHadoopFile(
            args[1] + "/hfiles", ImmutableBytesWritable.class, KeyValue.class, HFileOutputFormat2.class, conf);
    System.out.println("done");
    System.in.read();
    spark.stop();
  }
}
