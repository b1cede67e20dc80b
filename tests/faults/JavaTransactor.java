import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringSerializer;

/** A transactional producer that takes a command on each line, and answers with a line. */
public final class JavaTransactor {
    private static KafkaProducer<String, String> producer;

    private JavaTransactor() {}

    /** The arguments are the producer's settings, as NAME=VALUE. */
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = new HashMap<>();
        for (String setting : args) {
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        }
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            List<Long> offsets = new ArrayList<>();
            switch (words[0]) {
                case "init" -> takeOver(settings);
                case "write" -> offsets = write(words);
                case "offset" -> sendOffset(words);
                case "commit" -> producer.commitTransaction();
                case "abort" -> producer.abortTransaction();
                default -> throw new IllegalArgumentException("no such command: " + line);
            }
            System.out.println(offsets);
        }
    }

    private static void takeOver(Map<String, Object> settings) {
        if (producer != null) {
            producer.close(Duration.ZERO);
        }
        producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
    }

    /** Each further word is TOPIC,PARTITION,KEY,VALUE,NAME. A tombstone's value is empty. */
    private static List<Long> write(String[] words) throws Exception {
        producer.beginTransaction();
        List<Future<RecordMetadata>> replies = new ArrayList<>();
        for (String word : List.of(words).subList(1, words.length)) {
            String[] fields = word.split(",");
            String value = fields[3].isEmpty() ? null : fields[3];
            var record = new ProducerRecord<>(fields[0], Integer.valueOf(fields[1]), fields[2], value);
            record.headers().add("name", fields[4].getBytes(StandardCharsets.UTF_8));
            replies.add(producer.send(record));
        }
        List<Long> offsets = new ArrayList<>();
        for (var reply : replies) {
            offsets.add(reply.get().offset());
        }
        return offsets;
    }

    /** The further words are GROUP TOPIC PARTITION OFFSET. */
    @SuppressWarnings("removal") // The other way to name a group takes a consumer.
    private static void sendOffset(String[] words) {
        var partition = new TopicPartition(words[2], Integer.parseInt(words[3]));
        var offset = new OffsetAndMetadata(Long.parseLong(words[4]));
        producer.sendOffsetsToTransaction(Map.of(partition, offset), new ConsumerGroupMetadata(words[1]));
    }
}
