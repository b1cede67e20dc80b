import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * A producer that must not lose data, and a consumer to show that it has not.
 *
 * <pre>
 * sync|callbacks|transactions SERVERS TOPIC FIRST [KEY=VALUE]...
 *     sends numbered records until it is stopped or one fails
 * read_committed|read_uncommitted SERVERS TOPIC
 *     prints each record's key and offset
 * </pre>
 */
public final class DurableProducer {
    private static final String PAYLOAD = "x".repeat(4000);
    private static final int RECORDS_PER_TRANSACTION = 10;
    private static final int RECORDS_BETWEEN_ABORTS = 50;

    private static volatile boolean stopping;

    private DurableProducer() {}

    public static void main(String[] args) throws InterruptedException {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[1]);
        if (args[0].startsWith("read_")) {
            settings.put("isolation.level", args[0]);
            read(settings, args[2]);
            return;
        }
        settings.put("acks", "all");
        settings.put("retries", "100");
        settings.put("retry.backoff.ms", "100");
        settings.put("max.in.flight.requests.per.connection", "1");
        settings.put("linger.ms", "1");
        if (args[0].equals("transactions")) {
            settings.put("transactional.id", args[2] + "-writer");
        }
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
            long first = Long.parseLong(args[3]);
            switch (args[0]) {
                case "sync" -> sendAndWait(producer, args[2], first);
                case "callbacks" -> sendWithCallbacks(producer, args[2], first);
                case "transactions" -> sendInTransactions(producer, args[2], first);
                default -> throw new IllegalArgumentException("no such command: " + args[0]);
            }
        } finally {
            closed.complete(null);
        }
    }

    private static void sendAndWait(KafkaProducer<String, String> producer, String topic, long first)
            throws InterruptedException {
        for (long number = first; !stopping; number++) {
            awaitAndReport(number, producer.send(record(topic, number)));
            Thread.sleep(1);
        }
    }

    private static void sendWithCallbacks(KafkaProducer<String, String> producer, String topic, long first)
            throws InterruptedException {
        for (long next = first; !stopping; next++) {
            long number = next;
            producer.send(record(topic, number), (stored, failure) -> report(number, stored, failure));
            Thread.sleep(1);
        }
    }

    /** A record counts as acknowledged only once its transaction is committed. */
    private static void sendInTransactions(KafkaProducer<String, String> producer, String topic, long first)
            throws InterruptedException {
        long number = first;
        try {
            producer.initTransactions();
            while (!stopping) {
                producer.beginTransaction();
                List<Future<RecordMetadata>> sends = new ArrayList<>();
                for (int i = 0; i < RECORDS_PER_TRANSACTION; i++) {
                    sends.add(producer.send(record(topic, number + i)));
                    Thread.sleep(1);
                }
                producer.commitTransaction();
                for (var send : sends) {
                    awaitAndReport(number++, send);
                }
                if ((number - first) % RECORDS_BETWEEN_ABORTS == 0) {
                    sendAndAbort(producer, topic);
                }
            }
        } catch (KafkaException failure) {
            // The next producer with this transactional id ends whatever is left open.
            report(number, null, failure.getCause() == null ? failure : failure.getCause());
        }
    }

    private static void sendAndAbort(KafkaProducer<String, String> producer, String topic) {
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(topic, "aborted", PAYLOAD));
        producer.flush(); // Or the abort would drop the record before it is sent.
        producer.abortTransaction();
    }

    private static ProducerRecord<String, String> record(String topic, long number) {
        return new ProducerRecord<>(topic, Long.toString(number), PAYLOAD);
    }

    private static void awaitAndReport(long number, Future<RecordMetadata> send) throws InterruptedException {
        try {
            report(number, send.get(), null);
        } catch (ExecutionException failure) {
            report(number, null, failure.getCause());
        }
    }

    private static void report(long number, RecordMetadata stored, Throwable failure) {
        if (failure == null) {
            long millis = System.nanoTime() / 1_000_000;
            System.out.println("acknowledged " + number + " " + stored.offset() + " " + millis);
        } else {
            System.out.println("failed " + number + " " + failure);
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
