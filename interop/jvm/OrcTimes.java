import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.exec.vector.TimestampColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.orc.OrcFile;
import org.apache.orc.Reader;
import org.apache.orc.RecordReader;

/** Reads an ORC file with ORC's own library, and prints each row's timestamps as a JSON object. */
public class OrcTimes {
  public static void main(String[] args) throws Exception {
    OrcFile.ReaderOptions options =
        OrcFile.readerOptions(new Configuration())
            .useUTCTimestamp(true)
            .convertToProlepticGregorian(true);
    try (Reader reader = OrcFile.createReader(new Path(args[0]), options);
        RecordReader rows = reader.rows()) {
      List<String> names = reader.getSchema().getFieldNames();
      VectorizedRowBatch batch = reader.getSchema().createRowBatch();
      while (rows.nextBatch(batch)) {
        for (int row = 0; row < batch.size; row++) {
          List<String> members = new ArrayList<>();
          for (int index = 0; index < names.size(); index++) {
            if (batch.cols[index] instanceof TimestampColumnVector column) {
              members.add('"' + names.get(index) + "\":" + text(column, row));
            }
          }
          System.out.println("{" + String.join(",", members) + "}");
        }
      }
    }
  }

  private static String text(TimestampColumnVector column, int row) {
    int at = column.isRepeating ? 0 : row;
    if (!column.noNulls && column.isNull[at]) {
      return "null";
    }
    Instant time = Instant.ofEpochSecond(Math.floorDiv(column.time[at], 1000), column.nanos[at]);
    return '"' + time.toString().replace("Z", "") + '"';
  }
}
