import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.Base64;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NNConf;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NSConf;
import org.apache.hadoop.hdfs.server.namenode.ha.HATestUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.ToolRunner;

/**
 * One HDFS cluster. Arguments: FOLDER DATANODES [KEY=VALUE ...].
 *
 * <p>With dfs.nameservices it has two NameNodes. Prints their ports, then answers one request a
 * line until stdin closes. A request is the base64 of NUL-separated words: "stop-datanode" and an
 * index, "fail-over" and "crash" or "gently", or FsShell's arguments. The answer is the exit code,
 * then stdout and stderr in base64. Running FsShell here saves starting a JVM for each check.
 */
public final class MiniHdfs {
  public static void main(String[] args) {
    try {
      run(args);
    } catch (Throwable error) {
      error.printStackTrace();
    }
    // The servers' threads would keep the JVM alive.
    Runtime.getRuntime().halt(0);
  }

  private static void run(String[] args) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);

    Configuration conf = new HdfsConfiguration();
    for (String setting : Arrays.copyOfRange(args, 2, args.length)) {
      String[] pair = setting.split("=", 2);
      conf.set(pair[0], pair[1]);
    }
    UserGroupInformation.setConfiguration(conf);
    MiniDFSCluster.Builder builder =
        new MiniDFSCluster.Builder(conf, new File(args[0])).numDataNodes(Integer.parseInt(args[1]));
    String nameservice = conf.get("dfs.nameservices");
    if (nameservice != null) {
      NSConf pair = new NSConf(nameservice).addNN(new NNConf("nn0")).addNN(new NNConf("nn1"));
      builder.nnTopology(new MiniDFSNNTopology().addNameservice(pair));
    }
    MiniDFSCluster cluster = builder.build();
    cluster.waitActive();
    if (nameservice == null) {
      answers.println(cluster.getNameNodePort());
    } else {
      cluster.transitionToActive(0);
      HATestUtil.setFailoverConfigurations(cluster, conf, nameservice);
      answers.println(cluster.getNameNodePort(0) + " " + cluster.getNameNodePort(1));
    }

    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = new String(Base64.getDecoder().decode(line), UTF_8).split("\0");
      if (words[0].equals("stop-datanode")) {
        cluster.getDataNodes().get(Integer.parseInt(words[1])).shutdown();
        answers.println("0  ");
      } else if (words[0].equals("fail-over")) {
        failOver(cluster, words[1].equals("crash"));
        answers.println("0  ");
      } else {
        answers.println(shell(conf, words));
      }
    }
  }

  private static void failOver(MiniDFSCluster cluster, boolean crash) throws Exception {
    int active = cluster.getNameNode(0).isActiveState() ? 0 : 1;
    if (crash) {
      cluster.shutdownNameNode(active);
    } else {
      cluster.transitionToStandby(active);
    }
    cluster.transitionToActive(1 - active);
    if (crash) {
      cluster.restartNameNode(active, false);
    }
  }

  private static String shell(Configuration conf, String[] words) throws Exception {
    PrintStream log = System.err;
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteArrayOutputStream err = new ByteArrayOutputStream();
    System.setOut(new PrintStream(out, true, UTF_8));
    System.setErr(new PrintStream(err, true, UTF_8));
    try {
      int code = ToolRunner.run(new Configuration(conf), new FsShell(), words);
      Base64.Encoder base64 = Base64.getEncoder();
      return String.join(
          " ",
          Integer.toString(code),
          base64.encodeToString(out.toByteArray()),
          base64.encodeToString(err.toByteArray()));
    } finally {
      System.setOut(log);
      System.setErr(log);
    }
  }
}
