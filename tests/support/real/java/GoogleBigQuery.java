import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import com.google.cloud.hadoop.io.bigquery.BigQueryFileFormat;
import io.cdap.cdap.api.data.format.StructuredRecord;
import io.cdap.cdap.api.data.schema.Schema;
import io.cdap.cdap.app.runtime.spark.serializer.StructuredRecordSerializer;
import io.cdap.plugin.format.avro.AvroToStructuredTransformer;
import io.cdap.plugin.format.avro.StructuredToAvroTransformer;
import io.cdap.plugin.gcp.bigquery.sink.AvroRecordWriter;
import io.cdap.plugin.gcp.bigquery.sink.BigQueryRecordWriter;
import io.cdap.plugin.gcp.bigquery.sink.BigQuerySinkUtils;
import io.cdap.plugin.gcp.bigquery.source.BigQueryAvroToStructuredTransformer;
import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.List;
import org.apache.avro.file.CodecFactory;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.mapred.AvroKey;
import org.apache.hadoop.mapreduce.RecordWriter;
import org.apache.hadoop.mapreduce.lib.output.TextOutputFormat;

/**
 * Passes the records of the Avro file INPUT through a converter of the BigQuery plugins, into the file OUTPUT.
 *
 * <p>`source INPUT OUTPUT SCHEMA` reads an export. `sink INPUT OUTPUT SCHEMA INPUT_SCHEMA USE_KRYO` writes a load file
 * and prints its format. SCHEMA is the stage's `schema` property.
 */
public class GoogleBigQuery {
  public static void main(String[] arguments) throws Exception {
    Schema schema = Schema.parseJson(arguments[3]);
    try (DataFileReader<GenericRecord> input = new DataFileReader<>(new File(arguments[1]), new GenericDatumReader<>());
         OutputStream output = new FileOutputStream(arguments[2])) {
      if (arguments[0].equals("source")) {
        runSource(input, output, schema);
      } else {
        runSink(input, output, schema, Schema.parseJson(arguments[4]), Boolean.parseBoolean(arguments[5]));
      }
    }
  }

  private static void runSource(Iterable<GenericRecord> input, OutputStream output, Schema schema) throws Exception {
    AvroRecordWriter writer = createAvroWriter(output);
    for (GenericRecord exported : input) {
      StructuredRecord record = new BigQueryAvroToStructuredTransformer().transform(exported, schema);
      writer.write(new AvroKey<>(new StructuredToAvroTransformer(schema).transform(record)), null);
    }
    writer.close(null);
  }

  private static void runSink(
      Iterable<GenericRecord> input, OutputStream output, Schema schema, Schema inputSchema, boolean useKryo)
      throws Exception {
    Method getFileFormat = BigQuerySinkUtils.class.getDeclaredMethod("getFileFormat", List.class);
    getFileFormat.setAccessible(true);
    BigQueryFileFormat format =
      (BigQueryFileFormat) getFileFormat.invoke(null, BigQuerySinkUtils.getBigQueryTableFieldsFromSchema(schema));
    System.out.println(format);
    RecordWriter<?, ?> file = format == BigQueryFileFormat.AVRO ? createAvroWriter(output) : Text.createWriter(output);
    BigQueryRecordWriter writer = new BigQueryRecordWriter(file, format, schema, Collections.emptySet());
    for (GenericRecord row : input) {
      StructuredRecord record = new AvroToStructuredTransformer().transform(row, inputSchema);
      writer.write(useKryo ? copyThroughKryo(record) : record, null);
    }
    writer.close(null);
  }

  private static AvroRecordWriter createAvroWriter(OutputStream output) {
    return new AvroRecordWriter(null, GenericData.get(), CodecFactory.nullCodec(), () -> output);
  }

  /** What a shuffle does to the records of an aggregation. */
  private static StructuredRecord copyThroughKryo(StructuredRecord record) {
    StructuredRecordSerializer serializer = new StructuredRecordSerializer();
    Output serialized = new Output(1024, -1);
    serializer.write(new Kryo(), serialized, record);
    return serializer.read(new Kryo(), new Input(serialized.toBytes()), StructuredRecord.class);
  }

  /** Gives access to the protected writer that the sink uses for JSON. */
  private static class Text extends TextOutputFormat<Object, Object> {
    static RecordWriter<Object, Object> createWriter(OutputStream output) {
      return new LineRecordWriter<>(new java.io.DataOutputStream(output));
    }
  }
}
