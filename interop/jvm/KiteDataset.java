import java.io.File;
import org.apache.avro.Schema;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.file.DataFileWriter;
import org.apache.avro.generic.GenericData.Record;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.kitesdk.data.Dataset;
import org.kitesdk.data.DatasetDescriptor;
import org.kitesdk.data.DatasetReader;
import org.kitesdk.data.DatasetWriter;
import org.kitesdk.data.Datasets;

/**
 * Moves rows between an Avro file and a Kite dataset: {@code write|read DATASET_URI FILE}.
 *
 * <p>Writing creates the dataset, or updates its schema, and then adds one file, as a run of
 * salesforce2hadoop does.
 */
public final class KiteDataset {
  public static void main(String[] args) throws Exception {
    String uri = "dataset:" + args[1];
    File file = new File(args[2]);
    if (args[0].equals("write")) {
      write(uri, file);
    } else {
      read(uri, file);
    }
  }

  private static void write(String uri, File file) throws Exception {
    try (DataFileReader<Record> rows = new DataFileReader<>(file, new GenericDatumReader<Record>());
        DatasetWriter<Record> writer = open(uri, rows.getSchema()).newWriter()) {
      rows.forEach(writer::write);
    }
  }

  private static Dataset<Record> open(String uri, Schema schema) {
    if (!Datasets.exists(uri)) {
      DatasetDescriptor fresh = new DatasetDescriptor.Builder().schema(schema).build();
      return Datasets.create(uri, fresh, Record.class);
    }
    DatasetDescriptor old = Datasets.load(uri).getDataset().getDescriptor();
    DatasetDescriptor changed = new DatasetDescriptor.Builder(old).schema(schema).build();
    return Datasets.update(uri, changed, Record.class);
  }

  private static void read(String uri, File file) throws Exception {
    Dataset<Record> dataset = Datasets.load(uri, Record.class);
    Schema schema = dataset.getDescriptor().getSchema();
    try (DatasetReader<Record> rows = dataset.newReader();
        DataFileWriter<Record> writer = new DataFileWriter<>(new GenericDatumWriter<Record>())) {
      writer.create(schema, file);
      for (Record row : rows) {
        writer.append(row);
      }
    }
  }
}
