import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import org.apache.kafka.tools.ConsumerPerformance;
import org.apache.kafka.tools.ProducerPerformance;

/**
 * Runs Kafka's perf tools, one for each line of standard input, in a JVM that stays warm. A new JVM
 * would spend a short run compiling. Each tool's output is followed by the line "done".
 */
public final class PerfTools {
    private PerfTools() {}

    public static void main(String[] unused) throws Exception {
        var commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            String[] words = line.split(" ");
            String[] arguments = Arrays.copyOfRange(words, 1, words.length);
            switch (words[0]) {
                case "kafka-producer-perf-test" -> ProducerPerformance.main(arguments);
                case "kafka-consumer-perf-test" -> ConsumerPerformance.main(arguments);
                default -> throw new IllegalArgumentException("no such tool: " + words[0]);
            }
            System.out.println("done");
        }
    }
}
