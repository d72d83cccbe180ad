package howdah;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkFiles;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import scala.collection.Iterator;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractFunction1;
import scala.runtime.AbstractFunction2;
import scala.runtime.BoxedUnit;

/**
 * Ships a program to Spark's executors and runs it there. Arguments: PROGRAM MEBIBYTES_PER_TASK.
 *
 * <p>It understands nothing of what it carries. Requests come on standard input, until that ends:
 *
 * <pre>
 * slots ID                 answered by: slots COUNT
 * stage ID COUNT NAME      then a briefing and COUNT orders, a line each;
 *                          answered by: answer INDEX JSON, for each order, or by: failed REASON
 * cancel ID
 * </pre>
 *
 * Each reply is a line on standard output that starts with "@howdah ID ". The first, with ID 0, is:
 * started APPLICATION. scripts/build-launcher makes the jar that the binary holds.
 */
public final class Launcher {
  /** What Spark itself allows an executor beyond its heap. */
  private static final long LEAST_OVERHEAD_MIB = 384;

  private final JavaSparkContext spark;
  private final PrintStream replies;
  private final String program;
  private final Set<String> running = ConcurrentHashMap.newKeySet();

  private Launcher(JavaSparkContext spark, PrintStream replies, String program) {
    this.spark = spark;
    this.replies = replies;
    this.program = program;
  }

  public static void main(String[] args) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    SparkConf conf = new SparkConf();
    // YARN and Kubernetes kill a container whose processes together outgrow it.
    long overhead = LEAST_OVERHEAD_MIB + coresPerExecutor(conf) * Long.parseLong(args[1]);
    conf.setIfMissing("spark.executor.memoryOverhead", overhead + "m");
    // Answers are passed on as they come, and the driver keeps none.
    conf.setIfMissing("spark.driver.maxResultSize", "0");
    conf.setIfMissing("spark.ui.showConsoleProgress", "false");

    JavaSparkContext spark = new JavaSparkContext(conf);
    try {
      File program = new File(args[0]);
      spark.addFile(program.toURI().toString());
      Launcher launcher = new Launcher(spark, replies, program.getName());
      launcher.awaitExecutors();
      launcher.reply("0", "started " + spark.sc().applicationId());
      launcher.serve(new BufferedReader(new InputStreamReader(System.in, UTF_8)));
    } finally {
      spark.stop();
    }
    System.exit(0);
  }

  private void serve(BufferedReader requests) throws IOException {
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split(" ", 4);
      String id = words[1];
      if (words[0].equals("slots")) {
        reply(id, "slots " + slots());
      } else if (words[0].equals("cancel")) {
        if (running.remove(id)) {
          spark.cancelJobGroup(id);
        }
      } else {
        Work work = new Work(program, requests.readLine(), spark.getConf());
        List<String> orders = new ArrayList<>();
        for (int left = Integer.parseInt(words[2]); left > 0; left--) {
          orders.add(requests.readLine());
        }
        running.add(id);
        new Thread(() -> runStage(id, words[3], work, orders)).start();
      }
    }
  }

  private void runStage(String id, String name, Work work, List<String> orders) {
    AbstractFunction2<Object, String, BoxedUnit> passOn =
        new AbstractFunction2<Object, String, BoxedUnit>() {
          @Override
          public BoxedUnit apply(Object index, String answer) {
            reply(id, "answer " + index + " " + answer);
            return BoxedUnit.UNIT;
          }
        };
    try {
      spark.setJobGroup(id, name);
      spark
          .sc()
          .runJob(
              spark.parallelize(orders, orders.size()).rdd(),
              work,
              passOn,
              ClassTag$.MODULE$.<String>apply(String.class));
    } catch (Throwable failure) {
      reply(id, "failed " + String.valueOf(failure.getMessage()).split("\\R", 2)[0]);
    } finally {
      running.remove(id);
    }
  }

  /** The cores that the application has, or is sure to get if that is more. */
  private long slots() {
    return Math.max(spark.defaultParallelism(), coresAskedFor());
  }

  private long coresAskedFor() {
    SparkConf conf = spark.getConf();
    long inExecutors = conf.getLong("spark.executor.instances", 0) * coresPerExecutor(conf);
    return Math.max(inExecutors, conf.getLong("spark.cores.max", 0));
  }

  /** Where only the executors can tell how many cores there are, lets the first ones arrive. */
  private void awaitExecutors() throws InterruptedException {
    boolean comeWithWork = spark.getConf().getBoolean("spark.dynamicAllocation.enabled", false);
    if (spark.isLocal() || comeWithWork || coresAskedFor() > 0) {
      return;
    }
    for (int seconds = 0, known = 0; seconds < 30; seconds++) {
      Thread.sleep(1000);
      int executors = spark.sc().statusTracker().getExecutorInfos().length - 1;
      if (executors > 0 && executors == known) {
        return;
      }
      known = executors;
    }
  }

  private static long coresPerExecutor(SparkConf conf) {
    return conf.getLong("spark.executor.cores", 1);
  }

  private void reply(String id, String text) {
    byte[] line = ("\n@howdah " + id + " " + text + "\n").getBytes(UTF_8);
    // In one write, so that nothing else lands inside it.
    replies.write(line, 0, line.length);
    replies.flush();
  }

  /** Runs one order in a process of its own. Secrets go by its standard input alone. */
  private static final class Work extends AbstractFunction1<Iterator<String>, String>
      implements java.io.Serializable {
    private static final long serialVersionUID = 1;
    /** The exit code of a worker whose answer holds a failure that may pass. */
    private static final int WORTH_RETRYING = 4;

    private final String program;
    private final String briefing;
    private final int attempts;

    Work(String program, String briefing, SparkConf conf) {
      this.program = program;
      this.briefing = briefing;
      // In local mode Spark tries a task once, whatever the setting says.
      boolean isLocal = conf.get("spark.master").matches("local(\\[.*)?");
      this.attempts = isLocal ? 1 : conf.getInt("spark.task.maxFailures", 4);
    }

    @Override
    public String apply(Iterator<String> order) {
      try {
        Path output = Files.createTempFile("howdah-", ".out");
        try {
          return run(order.next(), output);
        } finally {
          Files.delete(output);
        }
      } catch (IOException | InterruptedException failure) {
        throw new IllegalStateException("cannot run howdah here: " + failure, failure);
      }
    }

    private String run(String order, Path output) throws IOException, InterruptedException {
      Process worker =
          new ProcessBuilder(new File(SparkFiles.get(program)).getAbsolutePath(), "task", "--briefed")
              .redirectErrorStream(true)
              .redirectOutput(output.toFile())
              .start();
      TaskContext task = TaskContext.get();
      // The worker ends when its input does, so it never outlives this executor.
      try (OutputStream input = worker.getOutputStream()) {
        input.write((briefing + "\n" + order + "\n").getBytes(UTF_8));
        input.flush();
        while (!worker.waitFor(200, TimeUnit.MILLISECONDS)) {
          if (task.isInterrupted()) {
            throw new InterruptedException("the attempt is no longer needed");
          }
        }
      } catch (IOException brokenPipe) {
        // Its own last words say more.
        worker.waitFor();
      }
      List<String> lines = Files.readAllLines(output, UTF_8);
      int code = worker.exitValue();
      boolean isLastAttempt = task.attemptNumber() + 1 >= attempts;
      if (!lines.isEmpty() && (code == 0 || code == WORTH_RETRYING && isLastAttempt)) {
        return lines.get(lines.size() - 1);
      }
      String said = String.join(" ", lines);
      throw new IllegalStateException(
          "howdah ended with code " + code + ": " + said.substring(0, Math.min(said.length(), 2000)));
    }
  }
}
