import java.io.File;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;

/** CDAP 6.11.0 casts the system class loader to URLClassLoader, which Java's own has not been since Java 9. */
public class UrlSystemClassLoader extends URLClassLoader {
  public UrlSystemClassLoader(ClassLoader defaultLoader) throws MalformedURLException {
    super(new URL[0], defaultLoader.getParent());
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
      addURL(new File(entry).toURI().toURL());
    }
  }
}
