import io.cdap.cdap.api.app.AbstractApplication;
import io.cdap.cdap.api.service.http.AbstractHttpServiceHandler;
import io.cdap.cdap.api.service.http.HttpServiceRequest;
import io.cdap.cdap.api.service.http.HttpServiceResponder;
import javax.ws.rs.GET;
import javax.ws.rs.Path;

/** Replaces the system service `dataprep`, from which the Wrangler plugin fetches its configuration before a run. */
public class DirectiveConfigApp extends AbstractApplication {
  @Override
  public void configure() {
    addService("service", new ConfigHandler());
  }

  public static class ConfigHandler extends AbstractHttpServiceHandler {
    @GET
    @Path("config")
    public void getConfig(HttpServiceRequest request, HttpServiceResponder responder) {
      responder.sendString("{\"values\": [{\"jexlConfiguration\": {\"jexlAllowlistEnabled\": false}}]}");
    }
  }
}
