import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/**
 * The benchmark's load, on Kafka's own client. One process serves every run, so that its code is
 * compiled before anything is measured: it reads a job from each line of standard input and
 * prints the result as a line, both in JSON. Any record that goes astray ends it.
 */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final Duration PATIENCE = Duration.ofMinutes(2);

    private Driver() {}

    private record Job(
            String action,
            String bootstrap,
            String topic,
            int partitions,
            int recordBytes,
            int producers,
            long recordsMax,
            int recordsPerSecond,
            double seconds,
            Map<String, String> producerSettings) {

        long nanos() {
            return (long) (seconds * 1e9);
        }
    }

    private record Result(long records, double seconds, Double p50Millis, Double p99Millis) {}

    public static void main(String[] args) {
        try (var jobs = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
                Job job = JSON.readValue(line, Job.class);
                System.out.println(JSON.writeValueAsString(switch (job.action) {
                    case "write" -> write(job);
                    case "read" -> read(job);
                    case "latency" -> latency(job);
                    default -> throw new IllegalArgumentException("no such action: " + job.action);
                }));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    /** Sends as fast as the broker takes it. The clock stops at the last acknowledgement. */
    private static Result write(Job job) throws Exception {
        List<Sender> senders = new ArrayList<>();
        for (int i = 0; i < job.producers; i++) {
            senders.add(new Sender(job));
        }
        long start = System.nanoTime();
        List<Future<Long>> counts = new ArrayList<>();
        for (Sender sender : senders) {
            counts.add(THREADS.submit(() -> {
                byte[] value = incompressible(job.recordBytes);
                long share = job.recordsMax / job.producers;
                do {
                    sender.send(value);
                } while (sender.sent < share && System.nanoTime() - start < job.nanos());
                return sender.finish();
            }));
        }
        long records = 0;
        for (Future<Long> count : counts) {
            records += count.get();
        }
        double seconds = secondsSince(start);
        senders.forEach(Sender::close);
        return new Result(records, seconds, null, null);
    }

    /**
     * Reads the first {@code recordsMax} records, again and again until the time is up. The log
     * must be longer, or each rewind would wait for a fetch that is parked at its end.
     */
    private static Result read(Job job) {
        try (var receiver = new Receiver(job)) {
            long start = System.nanoTime();
            long records = 0;
            do {
                receiver.rewind();
                receiver.receive(job.recordsMax, record -> {});
                records += job.recordsMax;
            } while (System.nanoTime() - start < job.nanos());
            return new Result(records, secondsSince(start), null, null);
        }
    }

    /**
     * Sends on a fixed schedule and times each record from its place in that schedule to its
     * arrival, so that a stall counts against every record it holds up. The first tenth is a
     * lead-in, in which the connections open, and is left out of the percentiles.
     */
    private static Result latency(Job job) throws Exception {
        long[] delays = new long[(int) Math.ceil(job.seconds * job.recordsPerSecond)];
        long interval = 1_000_000_000L / job.recordsPerSecond;
        try (var sender = new Sender(job); var receiver = new Receiver(job)) {
            long start = System.nanoTime();
            Future<?> receiving = THREADS.submit(() -> receiver.receive(delays.length, record -> {
                int index = (int) record.offset();
                delays[index] = System.nanoTime() - (start + index * interval);
            }));
            byte[] value = incompressible(job.recordBytes);
            for (int index = 0; index < delays.length; index++) {
                long due = start + index * interval;
                while (System.nanoTime() - due < 0) {
                    LockSupport.parkNanos(due - System.nanoTime());
                }
                sender.send(value);
            }
            long records = sender.finish();
            receiving.get();
            double seconds = secondsSince(start);
            long[] sorted = Arrays.stream(delays).skip(delays.length / 10).sorted().toArray();
            return new Result(records, seconds, millisAt(0.5, sorted), millisAt(0.99, sorted));
        }
    }

    /** A producer that deals records out over the partitions and counts acknowledgements. */
    private static final class Sender implements Callback, AutoCloseable {
        private final Job job;
        private final KafkaProducer<byte[], byte[]> producer;
        private final AtomicLong acknowledged = new AtomicLong();
        private final AtomicReference<Exception> failure = new AtomicReference<>();
        private long sent;

        Sender(Job job) {
            Map<String, Object> settings = connection(job);
            settings.putAll(job.producerSettings);
            this.job = job;
            producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
            producer.partitionsFor(job.topic);
        }

        void send(byte[] value) {
            producer.send(new ProducerRecord<>(job.topic, (int) (sent++ % job.partitions), null, value), this);
        }

        long finish() {
            producer.flush();
            if (acknowledged.get() != sent) {
                throw new IllegalStateException(acknowledged + " of " + sent + " acknowledged", failure.get());
            }
            return sent;
        }

        @Override
        public void onCompletion(RecordMetadata metadata, Exception error) {
            if (error == null) {
                acknowledged.incrementAndGet();
            } else {
                failure.compareAndSet(null, error);
            }
        }

        @Override
        public void close() {
            producer.close();
        }
    }

    /** A consumer of partition 0 that checks each record's offset and size. */
    private static final class Receiver implements AutoCloseable {
        private final Job job;
        private final TopicPartition partition;
        private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;

        Receiver(Job job) {
            Map<String, Object> settings = connection(job);
            settings.put("check.crcs", false); // as in kafka-consumer-perf-test
            settings.put("max.poll.records", 10_000);
            settings.put("fetch.max.wait.ms", 100); // closing waits for the last fetch
            this.job = job;
            partition = new TopicPartition(job.topic, 0);
            consumer = new KafkaConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer());
            consumer.assign(List.of(partition));
            consumer.partitionsFor(job.topic);
            rewind();
        }

        void rewind() {
            consumer.seek(partition, 0);
        }

        void receive(long count, Consumer<ConsumerRecord<?, ?>> onRecord) {
            long next = 0;
            while (next < count) {
                var records = consumer.poll(PATIENCE);
                if (records.isEmpty()) {
                    throw new IllegalStateException("offset " + next + " never came");
                }
                for (var record : records) {
                    if (record.offset() != next || record.serializedValueSize() != job.recordBytes) {
                        throw new IllegalStateException("expected offset " + next + ", got " + record);
                    }
                    onRecord.accept(record);
                    if (++next == count) {
                        return;
                    }
                }
            }
        }

        @Override
        public void close() {
            consumer.close();
        }
    }

    private static Map<String, Object> connection(Job job) {
        // -1 lets the kernel size the socket buffers; the defaults are small enough to be the limit.
        return new HashMap<>(Map.of(
                "bootstrap.servers", job.bootstrap,
                "send.buffer.bytes", -1,
                "receive.buffer.bytes", -1,
                "enable.metrics.push", false));
    }

    private static byte[] incompressible(int length) {
        byte[] bytes = new byte[length];
        new Random(1).nextBytes(bytes);
        return bytes;
    }

    private static double secondsSince(long start) {
        return (System.nanoTime() - start) / 1e9;
    }

    private static double millisAt(double quantile, long[] sortedNanos) {
        return sortedNanos[(int) (quantile * sortedNanos.length)] / 1e6;
    }
}
