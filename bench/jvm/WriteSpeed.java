import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.io.compress.Compression;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.regionserver.BloomType;
import org.apache.hadoop.hbase.regionserver.StoreFileWriter;

/**
 * HBase's own writer on cells that are already in memory. Arguments: ROWS.tsv OUTPUT
 * CODEC/ENCODING... Prints the best cells a second for each; the first round warms the JVM.
 */
public final class WriteSpeed {
  private static final long TIMESTAMP = 1_700_000_000_000L;
  private static final int ROUNDS = 4;

  public static void main(String[] args) throws Exception {
    KeyValue[] cells = cells(args[0]);
    System.gc();
    Configuration conf = HBaseConfiguration.create();
    // The raw file system spares it Hadoop's second set of checksums.
    FileSystem disk = FileSystem.getLocal(conf).getRaw();
    for (String setting : Arrays.copyOfRange(args, 2, args.length)) {
      String[] names = setting.split("/");
      Path path = new Path(args[1], String.join("-", names));
      double best = 0;
      for (int round = 0; round < ROUNDS; round++) {
        disk.delete(path, false);
        long started = System.nanoTime();
        StoreFileWriter writer =
            new StoreFileWriter.Builder(conf, CacheConfig.DISABLED, disk)
                .withFilePath(path)
                .withBloomType(BloomType.ROW)
                .withFileContext(
                    new HFileContextBuilder()
                        .withCompression(Compression.Algorithm.valueOf(names[0]))
                        .withDataBlockEncoding(DataBlockEncoding.valueOf(names[1]))
                        .withIncludesMvcc(false)
                        .build())
                .build();
        for (KeyValue cell : cells) {
          writer.append(cell);
        }
        writer.appendTrackedTimestampsToMetadata();
        writer.close();
        best = Math.max(best, cells.length * 1e9 / (System.nanoTime() - started));
      }
      System.out.println(best);
    }
  }

  private static KeyValue[] cells(String file) throws Exception {
    List<String> lines = Files.readAllLines(java.nio.file.Path.of(file));
    String[] qualifiers = lines.get(0).split("\t");
    List<KeyValue> cells = new ArrayList<>();
    for (String line : lines.subList(1, lines.size())) {
      String[] row = line.split("\t");
      for (int column = 1; column < row.length; column++) {
        cells.add(new KeyValue(bytes(row[0]), bytes("cf"), bytes(qualifiers[column]), TIMESTAMP, bytes(row[column])));
      }
    }
    return cells.toArray(KeyValue[]::new);
  }

  private static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
