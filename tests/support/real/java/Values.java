import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import io.cdap.cdap.api.data.format.StructuredRecord;
import io.cdap.cdap.api.data.schema.Schema;
import io.cdap.wrangler.api.Row;
import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;

/** Values between JSON and Java. Numbers that JSON would round travel as text. */
class Values {
  static StructuredRecord record(Schema schema, JsonArray cells) {
    StructuredRecord.Builder record = StructuredRecord.builder(schema);
    for (int at = 0; at < cells.size(); at++) {
      String name = schema.getFields().get(at).getName();
      Schema type = required(schema.getFields().get(at).getSchema());
      JsonElement cell = cells.get(at);
      if (cell.isJsonNull() || type.getLogicalType() == null) {
        record.set(name, plain(type, cell));
        continue;
      }
      String text = cell.getAsString();
      switch (type.getLogicalType()) {
        case DATE: record.setDate(name, LocalDate.parse(text)); break;
        case TIME_MICROS: record.setTime(name, LocalTime.parse(text)); break;
        case DATETIME: record.setDateTime(name, LocalDateTime.parse(text)); break;
        case DECIMAL: record.setDecimal(name, new BigDecimal(text).setScale(type.getScale())); break;
        default: record.setTimestamp(name, ZonedDateTime.parse(text));
      }
    }
    return record.build();
  }

  private static Object plain(Schema type, JsonElement cell) {
    if (cell.isJsonNull()) {
      return null;
    }
    switch (type.getType()) {
      case INT: return cell.getAsInt();
      case LONG: return cell.getAsLong();
      case FLOAT: return Float.valueOf(cell.getAsString());
      case DOUBLE: return Double.valueOf(cell.getAsString());
      case BOOLEAN: return cell.getAsBoolean();
      case BYTES: return Base64.getDecoder().decode(cell.getAsString());
      case RECORD: return record(type, cell.getAsJsonArray());
      case ARRAY:
        List<Object> items = new ArrayList<>();
        cell.getAsJsonArray().forEach(item -> items.add(plain(required(type.getComponentSchema()), item)));
        return items;
      default: return cell.getAsString();
    }
  }

  private static Schema required(Schema type) {
    return type.isNullable() ? type.getNonNullable() : type;
  }

  /** [name, class, value] for each column. */
  static List<Object> cells(Row row) {
    List<Object> cells = new ArrayList<>();
    for (int at = 0; at < row.width(); at++) {
      cells.add(cell(row.getColumn(at), row.getValue(at)));
    }
    return cells;
  }

  private static List<Object> cell(String name, Object value) {
    return Arrays.asList(name, value == null ? null : value.getClass().getSimpleName(), written(value));
  }

  private static Object written(Object value) {
    if (value == null || value instanceof Boolean) {
      return value;
    }
    if (value instanceof byte[]) {
      return Base64.getEncoder().encodeToString((byte[]) value);
    }
    if (value instanceof Row) {
      return cells((Row) value);
    }
    List<Object> items = new ArrayList<>();
    if (value instanceof List) {
      ((List<?>) value).forEach(item -> items.add(cell("", item)));
      return items;
    }
    if (value.getClass().isArray()) {
      for (int at = 0; at < Array.getLength(value); at++) {
        items.add(cell("", Array.get(value, at)));
      }
      return items;
    }
    return value.toString();
  }
}
