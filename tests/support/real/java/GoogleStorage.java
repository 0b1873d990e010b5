import com.google.cloud.NoCredentials;
import com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem;
import com.google.cloud.storage.Storage;
import com.google.cloud.storage.StorageFactory;
import com.google.cloud.storage.StorageOptions;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.cdap.cdap.etl.api.Arguments;
import io.cdap.cdap.etl.api.FailureCollector;
import io.cdap.cdap.etl.api.action.ActionContext;
import io.cdap.cdap.etl.api.action.SettableArguments;
import io.cdap.plugin.gcp.gcs.GCSPath;
import io.cdap.plugin.gcp.gcs.actions.GCSMove;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;

/** Runs the Google plugins' storage code on the server at URL: `URL glob PATH`, or `URL move PROPERTIES_JSON`. */
public class GoogleStorage {
  private static String serverUrl;

  public static void main(String[] arguments) throws Exception {
    serverUrl = arguments[0];
    if (arguments[1].equals("glob")) {
      printMatches(arguments[2]);
    } else {
      runMove(new JsonParser().parse(arguments[2]).getAsJsonObject());
    }
    System.exit(0);
  }

  private static void printMatches(String pattern) throws Exception {
    Configuration settings = new Configuration(false);
    settings.set("fs.gs.storage.root.url", serverUrl + "/");
    settings.set("fs.gs.project.id", "test");
    settings.set("fs.gs.auth.service.account.enable", "false");
    settings.set("fs.gs.auth.null.enable", "true");
    settings.set("fs.gs.system.bucket", GCSPath.from(pattern).getBucket());
    Path path = new Path(pattern);
    GoogleHadoopFileSystem storage = new GoogleHadoopFileSystem();
    storage.initialize(path.toUri(), settings);
    for (FileStatus file : storage.globStatus(path)) {
      System.out.println(file.getPath());
    }
  }

  private static void runMove(JsonObject properties) throws Exception {
    // GCSMove has no property for the endpoint, but the storage client finds its factory through ServiceLoader.
    java.nio.file.Path services = Files.createDirectories(Paths.get("META-INF", "services"));
    Files.write(services.resolve(StorageFactory.class.getName()), LoopbackFactory.class.getName().getBytes());
    Thread.currentThread().setContextClassLoader(new URLClassLoader(new URL[] {Paths.get("").toUri().toURL()}));

    GCSMove.Config config = new GCSMove.Config();
    for (Map.Entry<String, JsonElement> property : properties.entrySet()) {
      Field field = findField(config.getClass(), property.getKey());
      String value = property.getValue().getAsString();
      field.set(config, field.getType() == Boolean.class ? (Object) Boolean.valueOf(value) : value);
    }
    GCSMove action = new GCSMove();
    findField(GCSMove.class, "config").set(action, config);
    FailureCollector collector = createProxy(FailureCollector.class, (self, method, values) -> {
      if (method.getName().equals("addFailure")) {
        throw new IllegalArgumentException((String) values[0]);
      }
      return null;
    });
    Arguments runtime = createProxy(SettableArguments.class, (self, method, values) -> Collections.emptyMap());
    action.run(createProxy(
      ActionContext.class, (self, method, values) -> method.getName().equals("getArguments") ? runtime : collector));
  }

  private static Field findField(Class<?> type, String name) {
    try {
      Field field = type.getDeclaredField(name);
      field.setAccessible(true);
      return field;
    } catch (NoSuchFieldException absent) {
      return findField(type.getSuperclass(), name);
    }
  }

  private static <T> T createProxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }

  /** Points the plugin's own client at `serverUrl`, with no credentials. */
  public static class LoopbackFactory implements StorageFactory {
    @Override
    public Storage create(StorageOptions options) {
      return new StorageOptions.DefaultStorageFactory().create(
        options.toBuilder().setHost(serverUrl).setCredentials(NoCredentials.getInstance()).build());
    }
  }
}
