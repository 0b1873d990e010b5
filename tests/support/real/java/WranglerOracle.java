import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import io.cdap.cdap.api.data.format.StructuredRecord;
import io.cdap.cdap.api.data.schema.Schema;
import io.cdap.cdap.api.plugin.PluginProperties;
import io.cdap.cdap.etl.api.Emitter;
import io.cdap.cdap.etl.api.InvalidEntry;
import io.cdap.cdap.etl.api.PipelineConfigurer;
import io.cdap.cdap.etl.api.TransformContext;
import io.cdap.cdap.etl.api.validation.ValidationFailure;
import io.cdap.wrangler.Wrangler;
import io.cdap.wrangler.WranglerErrorUtil;
import io.cdap.wrangler.api.DefaultJexlAllowlist;
import io.cdap.wrangler.api.DirectiveConfig;
import io.cdap.wrangler.api.ErrorRecord;
import io.cdap.wrangler.api.JexlConfiguration;
import io.cdap.wrangler.api.Row;
import io.cdap.wrangler.api.TransientStore;
import io.cdap.wrangler.api.TransientVariableScope;
import io.cdap.wrangler.executor.RecipePipelineExecutor;
import io.cdap.wrangler.utils.StructuredToRowTransformer;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads a case a line, as JSON, takes it through the real plugin's life cycle, and writes an answer a line. */
public class WranglerOracle {
  private static final Gson GSON = new GsonBuilder().serializeNulls().disableHtmlEscaping().create();

  private final List<String> deployFailures = new ArrayList<>();
  private final List<String> counted = new ArrayList<>();
  private Schema input;
  private String directiveConfig;

  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    BufferedReader cases = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String line; (line = cases.readLine()) != null; ) {
      answers.println(ascii(GSON.toJson(new WranglerOracle().answer(GSON.fromJson(line, JsonObject.class)))));
      answers.flush();
    }
  }

  private Map<String, Object> answer(JsonObject question) throws Exception {
    input = Schema.parseJson(text(question, "schema"));
    // The JSON that `prepareRun` would fetch from the dataprep service and pass on as a runtime argument.
    JexlConfiguration jexl = new JexlConfiguration(question.get("allowlist").getAsBoolean(), DefaultJexlAllowlist.get());
    directiveConfig = GSON.toJson(new DirectiveConfig(null, null, jexl));
    String output = text(question, "output");
    Wrangler plugin = new Wrangler(new Wrangler.Config(
      "jexl", text(question, "precondition"), text(question, "recipe"), null, text(question, "field"),
      output == null ? input.toString() : output, "send-to-error-port"));
    List<JsonArray> rows = new ArrayList<>();
    question.getAsJsonArray("rows").forEach(row -> rows.add(row.getAsJsonArray()));

    plugin.configurePipeline(stub(PipelineConfigurer.class));
    if (!deployFailures.isEmpty()) {
      return object("refused", "deploy: " + String.join("; ", deployFailures));
    }
    try {
      plugin.initialize(stub(TransformContext.class));
      // With no row this only parses the recipe, which a real run does before it reads anything.
      RecipePipelineExecutor executor = field(plugin, "pipeline");
      executor.execute(new ArrayList<>());
    } catch (Exception error) {
      return object("refused", "start: " + error.getMessage());
    }
    if (question.has("times")) {
      return timed(plugin, rows, question.get("times").getAsInt());
    }
    List<Object> results = new ArrayList<>();
    for (JsonArray row : rows) {
      StructuredRecord record = Values.record(input, row);
      try {
        results.add(output == null ? unfitted(plugin, record) : fitted(plugin, record));
      } catch (Exception | StackOverflowError | LinkageError error) {
        results.add(object("fate", "crash", "message", error.toString()));
      }
    }
    plugin.destroy();
    return object("results", results);
  }

  /** How long `transform` takes over the rows, so many times, after a tenth as many to warm up. */
  private Map<String, Object> timed(Wrangler plugin, List<JsonArray> rows, int times) throws Exception {
    List<StructuredRecord> records = new ArrayList<>();
    for (JsonArray row : rows) {
      records.add(Values.record(input, row));
    }
    long[] emitted = {0};
    Emitter<StructuredRecord> emitter = new Emitter<StructuredRecord>() {
      public void emit(StructuredRecord value) {
        emitted[0]++;
      }

      public void emitError(InvalidEntry<StructuredRecord> entry) {
      }

      public void emitAlert(Map<String, String> alert) {
      }
    };
    long start = 0;
    for (int time = -times / 10; time < times; time++) {
      if (time == 0) {
        emitted[0] = 0;
        start = System.nanoTime();
      }
      for (StructuredRecord record : records) {
        plugin.transform(record, emitter);
      }
      counted.clear();
    }
    return object("seconds", (System.nanoTime() - start) / 1e9, "emitted", emitted[0]);
  }

  /** The plugin's own `transform`. */
  private Map<String, Object> fitted(Wrangler plugin, StructuredRecord record) throws Exception {
    List<Row> rows = new ArrayList<>();
    List<String> errors = new ArrayList<>();
    counted.clear();
    plugin.transform(record, new Emitter<StructuredRecord>() {
      public void emit(StructuredRecord value) {
        rows.add(StructuredToRowTransformer.transform(value));
      }

      public void emitError(InvalidEntry<StructuredRecord> entry) {
        errors.add(entry.getErrorMsg());
      }

      public void emitAlert(Map<String, String> alert) {
      }
    });
    return counted.contains("failure") ? object("fate", "exception", "message", errors.get(0)) : fate(rows, errors);
  }

  /** The plugin's executor, stopped before it fits rows to a schema, so that their Java types show. */
  private Map<String, Object> unfitted(Wrangler plugin, StructuredRecord record) throws Exception {
    RecipePipelineExecutor executor = field(plugin, "pipeline");
    TransientStore store = field(plugin, "store");
    store.reset(TransientVariableScope.GLOBAL);
    store.reset(TransientVariableScope.LOCAL);
    List<Row> rows;
    try {
      rows = executor.execute(Collections.singletonList(StructuredToRowTransformer.transform(record)));
    } catch (Exception error) {
      // `transform` fails the run on a call that the allowlist blocks, whatever its error strategy.
      String fate = WranglerErrorUtil.isCriticalException(error) ? "crash" : "exception";
      return object("fate", fate, "message", error.getMessage());
    }
    List<String> errors = new ArrayList<>();
    for (ErrorRecord error : executor.errors()) {
      errors.add(error.getMessage());
    }
    return fate(rows, errors);
  }

  private static Map<String, Object> fate(List<Row> rows, List<String> errors) {
    if (!errors.isEmpty()) {
      return object("fate", "rejected", "message", errors.get(0));
    }
    List<Object> cells = new ArrayList<>();
    rows.forEach(row -> cells.add(Values.cells(row)));
    return object("fate", rows.isEmpty() ? "filtered" : "good", "rows", cells);
  }

  /** Stands for any part of CDAP that the plugin calls, and notes the failures and metrics that it reports. */
  private <T> T stub(Class<T> type) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (self, method, arguments) -> {
      switch (method.getName()) {
        case "addFailure":
          deployFailures.add((String) arguments[0]);
          return new ValidationFailure((String) arguments[0]);
        case "count":
          return counted.add((String) arguments[0]);
        case "get":
          return "wrangler.directive.config".equals(arguments[0]) ? directiveConfig : null;
        case "getInputSchema":
          return input;
        case "getNamespace":
        case "getStageName":
          return "default";
        case "getPluginProperties":
          return PluginProperties.builder().build();
        case "iterator":
          return Collections.emptyIterator();
        case "isFeatureEnabled":
          return true;
        default:
          return method.getReturnType().isInterface() ? stub(method.getReturnType()) : null;
      }
    }));
  }

  @SuppressWarnings("unchecked")
  private static <T> T field(Wrangler plugin, String name) throws ReflectiveOperationException {
    Field field = Wrangler.class.getDeclaredField(name);
    field.setAccessible(true);
    return (T) field.get(plugin);
  }

  private static String text(JsonObject object, String key) {
    JsonElement value = object.get(key);
    return value.isJsonNull() ? null : value.getAsString();
  }

  private static Map<String, Object> object(Object... keysAndValues) {
    Map<String, Object> object = new LinkedHashMap<>();
    for (int at = 0; at < keysAndValues.length; at += 2) {
      object.put((String) keysAndValues[at], keysAndValues[at + 1]);
    }
    return object;
  }

  /** Escapes keep half of a surrogate pair, which no encoding can carry. */
  private static String ascii(String json) {
    StringBuilder escaped = new StringBuilder();
    for (char unit : json.toCharArray()) {
      escaped.append(unit < 127 ? String.valueOf(unit) : String.format("\\u%04x", (int) unit));
    }
    return escaped.toString();
  }
}
