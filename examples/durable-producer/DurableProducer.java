import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * A producer that must not lose data, and a consumer to show that it has not.
 *
 * <pre>
 * sync|callbacks SERVERS TOPIC FIRST [KEY=VALUE]...   sends numbered records until it is stopped or one fails
 * read SERVERS TOPIC                                  prints each record's number and offset
 * </pre>
 */
public final class DurableProducer {
    private static final String PAYLOAD = "x".repeat(4000);

    private static volatile boolean stopping;

    private DurableProducer() {}

    public static void main(String[] args) throws InterruptedException {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[1]);
        if (args[0].equals("read")) {
            read(settings, args[2]);
            return;
        }
        settings.put("acks", "all");
        settings.put("retries", "100");
        settings.put("retry.backoff.ms", "100");
        settings.put("max.in.flight.requests.per.connection", "1");
        settings.put("linger.ms", "1");
        for (String setting : List.of(args).subList(4, args.length)) {
            String[] keyAndValue = setting.split("=", 2);
            settings.put(keyAndValue[0], keyAndValue[1]);
        }

        // On SIGTERM, every record that was sent still gets its answer.
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping = true;
            closed.join();
        }));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (long number = Long.parseLong(args[3]); !stopping; number++) {
                var record = new ProducerRecord<>(args[2], Long.toString(number), PAYLOAD);
                switch (args[0]) {
                    case "sync" -> sendAndWait(producer, record);
                    case "callbacks" -> sendWithCallback(producer, record);
                    default -> throw new IllegalArgumentException("no such command: " + args[0]);
                }
                Thread.sleep(1);
            }
        } finally {
            closed.complete(null);
        }
    }

    private static void sendAndWait(KafkaProducer<String, String> producer, ProducerRecord<String, String> record)
            throws InterruptedException {
        try {
            report(record, producer.send(record).get(), null);
        } catch (ExecutionException failure) {
            report(record, null, failure.getCause());
        }
    }

    private static void sendWithCallback(KafkaProducer<String, String> producer, ProducerRecord<String, String> record) {
        producer.send(record, (stored, failure) -> report(record, stored, failure));
    }

    private static void report(ProducerRecord<String, String> record, RecordMetadata stored, Throwable failure) {
        if (failure == null) {
            long millis = System.nanoTime() / 1_000_000;
            System.out.println("acknowledged " + record.key() + " " + stored.offset() + " " + millis);
        } else {
            System.out.println("failed " + record.key() + " " + failure);
            stopping = true;
        }
    }

    private static void read(Properties settings, String topic) {
        settings.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < end) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    String verdict = record.value().equals(PAYLOAD) ? "read " : "garbled ";
                    System.out.println(verdict + record.key() + " " + record.offset());
                }
            }
        }
    }
}
