import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import org.apache.flume.instrumentation.util.JMXPollUtil;
import org.apache.flume.node.Application;

/**
 * Runs Flume, and answers each line such as "CHANNEL.c1 ChannelSize" with that counter. Flume's own
 * metrics server cannot be kept to the loopback interface.
 */
public class FlumeAgent {
  public static void main(String[] args) throws Exception {
    Application.main(args);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split(" ");
      Map<String, String> counters = JMXPollUtil.getAllMBeans().getOrDefault(words[0], Map.of());
      System.out.println(counters.getOrDefault(words[1], "0"));
    }
    Runtime.getRuntime().halt(0);
  }
}
