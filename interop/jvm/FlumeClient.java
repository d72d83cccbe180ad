import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.StringReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.flume.Event;
import org.apache.flume.api.RpcClient;
import org.apache.flume.api.RpcClientFactory;
import org.apache.flume.event.EventBuilder;

/**
 * Sends numbered events with Flume's RPC client: the first alone, and the rest in batches. The
 * arguments are the count, and then one text of client properties for each connection.
 */
public class FlumeClient {
  public static void main(String[] args) throws Exception {
    for (int index = 1; index < args.length; index++) {
      Properties properties = new Properties();
      properties.load(new StringReader(args[index]));
      List<Event> events = new ArrayList<>();
      for (int number = 0; number < Integer.parseInt(args[0]); number++) {
        String body = number + " \u00e9" + "x".repeat(number % 100 == 99 ? 100_000 : number);
        events.add(EventBuilder.withBody(body, UTF_8, Map.of("via", properties.getProperty("via"))));
      }
      RpcClient client = RpcClientFactory.getInstance(properties);
      client.append(events.get(0));
      client.appendBatch(events.subList(1, events.size()));
      client.close();
    }
    System.exit(0);
  }
}
