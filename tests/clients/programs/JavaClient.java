import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client behind the command line that clients.py describes. */
public final class JavaClient {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration POLL = Duration.ofMillis(100);

    private JavaClient() {}

    public static void main(String[] args) throws Exception {
        String topic = args[1];
        Properties settings = new Properties();
        for (String setting : List.of(args).subList(2, args.length)) {
            String[] keyAndValue = setting.split("=", 2);
            settings.put(keyAndValue[0], keyAndValue[1]);
        }
        switch (args[0]) {
            case "produce" -> produce(topic, settings);
            case "read" -> read(topic, settings);
            case "join" -> join(topic, settings);
            default -> throw new IllegalArgumentException("no such command: " + args[0]);
        }
    }

    private static void produce(String topic, Properties settings) throws Exception {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            List<Future<?>> replies = new ArrayList<>();
            for (JsonNode line : JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in).readAll()) {
                var record = new ProducerRecord<>(
                        topic,
                        line.get("partition").intValue(),
                        line.get("ts").longValue(),
                        line.get("key").textValue(),
                        line.get("payload").textValue());
                JsonNode headers = line.get("headers");
                for (int i = 0; i < headers.size(); i += 2) {
                    byte[] value = headers.get(i + 1).textValue().getBytes(StandardCharsets.UTF_8);
                    record.headers().add(headers.get(i).textValue(), value);
                }
                replies.add(producer.send(record));
            }
            for (Future<?> reply : replies) {
                reply.get();
            }
        }
    }

    private static void read(String topic, Properties settings) {
        try (var consumer = consumer(settings)) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < end) {
                consumer.poll(POLL).forEach(JavaClient::print);
            }
        }
    }

    private static void join(String topic, Properties settings) {
        var stopping = new AtomicBoolean();
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping.set(true);
            closed.join();
        }));
        try (var consumer = consumer(settings)) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    print("assigned", partitions);
                }

                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    print("revoked", partitions);
                }
            });
            while (!stopping.get()) {
                consumer.poll(POLL).forEach(JavaClient::print);
            }
        } finally {
            closed.complete(null);
        }
    }

    private static KafkaConsumer<String, String> consumer(Properties settings) {
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private static void print(ConsumerRecord<String, String> record) {
        ObjectNode line = JSON.createObjectNode()
                .put("partition", record.partition())
                .put("offset", record.offset())
                .put("ts", record.timestamp())
                .put("key", record.key())
                .put("payload", record.value());
        ArrayNode headers = line.putArray("headers");
        for (Header header : record.headers()) {
            headers.add(header.key()).add(new String(header.value(), StandardCharsets.UTF_8));
        }
        System.out.println(line);
    }

    private static void print(String event, Collection<TopicPartition> partitions) {
        ObjectNode line = JSON.createObjectNode();
        ArrayNode numbers = line.putArray(event);
        partitions.forEach(partition -> numbers.add(partition.partition()));
        System.out.println(line);
    }
}
