import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client, current or 3.x, behind the interface that clients.py describes. */
public final class JavaClient {
    record Line(int partition, long offset, long ts, String key, String payload, List<String> headers) {}

    record Request(
            String call,
            String topic,
            String target,
            Map<String, Object> settings,
            Map<String, String> configs,
            List<Line> records,
            int count,
            long offset,
            long ts,
            boolean commit) {
        TopicPartition first() {
            return new TopicPartition(topic, 0);
        }
    }

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration POLL = Duration.ofMillis(100);

    private static KafkaProducer<String, String> transactional;

    private JavaClient() {}

    public static void main(String[] args) {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        (args.length > 0 ? List.of(args).stream() : input.lines()).forEach(line -> {
            try {
                print(Collections.singletonMap("result", answer(JSON.readValue(line, Request.class))));
            } catch (Exception error) {
                error.printStackTrace();
                print(Map.of("error", error + " " + error.getCause()));
            }
        });
    }

    private static Object answer(Request request) throws Exception {
        switch (request.call) {
            case "produce" -> {
                try (var producer = producer(request)) {
                    write(request, producer);
                }
            }
            case "read" -> read(request);
            case "join" -> join(request);
            case "init" -> {
                if (transactional != null) {
                    transactional.close(Duration.ZERO);
                }
                transactional = producer(request);
                transactional.initTransactions();
            }
            case "send" -> {
                transactional.beginTransaction();
                write(request, transactional);
            }
            case "end" -> end(request);
            case "relay" -> relay(request);
            default -> {
                try (var admin = Admin.create(request.settings)) {
                    return administer(request, admin);
                }
            }
        }
        return null;
    }

    private static void write(Request request, KafkaProducer<String, String> producer) throws Exception {
        List<Future<?>> replies = new ArrayList<>();
        for (Line line : request.records) {
            var record = new ProducerRecord<>(request.topic, null, line.ts, line.key, line.payload);
            for (int i = 0; i < line.headers.size(); i += 2) {
                record.headers().add(line.headers.get(i), line.headers.get(i + 1).getBytes(StandardCharsets.UTF_8));
            }
            replies.add(producer.send(record));
        }
        for (Future<?> reply : replies) {
            reply.get();
        }
    }

    private static void end(Request request) {
        if (request.commit) {
            transactional.commitTransaction();
        } else {
            transactional.abortTransaction();
        }
    }

    private static void read(Request request) {
        try (var consumer = consumer(request)) {
            consumer.assign(List.of(request.first()));
            while (consumer.position(request.first()) <= request.offset) {
                consumer.poll(POLL).forEach(JavaClient::show);
            }
        }
    }

    private static void join(Request request) {
        var stopping = new AtomicBoolean();
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping.set(true);
            closed.join();
        }));
        try (var consumer = consumer(request)) {
            consumer.subscribe(List.of(request.topic), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    print(Map.of("assigned", numbers(partitions)));
                }

                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    print(Map.of("revoked", numbers(partitions)));
                }
            });
            while (!stopping.get()) {
                consumer.poll(POLL).forEach(JavaClient::show);
            }
        } finally {
            closed.complete(null);
        }
    }

    private static void relay(Request request) throws Exception {
        try (var consumer = consumer(request)) {
            consumer.subscribe(List.of(request.topic));
            ConsumerRecords<String, String> records;
            do {
                records = consumer.poll(POLL);
            } while (records.isEmpty());
            var record = records.iterator().next();
            transactional.beginTransaction();
            transactional.send(new ProducerRecord<>(request.target, record.value())).get();
            var offsets = Map.of(request.first(), new OffsetAndMetadata(record.offset() + 1));
            transactional.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            end(request);
        }
    }

    @SuppressWarnings({"deprecation", "removal"}) // 3.x has only listConsumerGroups.
    private static Object administer(Request request, Admin admin) throws Exception {
        String topic = request.topic;
        String group = topic;
        var first = request.first();
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        return switch (request.call) {
            case "create_topic" -> admin
                    .createTopics(List.of(new NewTopic(topic, request.count, (short) 1).configs(request.configs)))
                    .all().get();
            case "partitions" -> admin.describeTopics(List.of(topic))
                    .allTopicNames().get().get(topic).partitions().size();
            case "add_partitions" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(request.count)))
                    .all().get();
            case "delete_topic" -> admin.deleteTopics(List.of(topic)).all().get();
            case "configs" -> admin.describeConfigs(List.of(resource)).all().get().get(resource).entries().stream()
                    .collect(Collectors.toMap(ConfigEntry::name, entry -> String.valueOf(entry.value())));
            case "set_configs" -> {
                var changes = request.configs.entrySet().stream()
                        .map(entry -> new ConfigEntry(entry.getKey(), entry.getValue()))
                        .map(entry -> new AlterConfigOp(entry, AlterConfigOp.OpType.SET));
                yield admin.incrementalAlterConfigs(Map.of(resource, changes.toList())).all().get();
            }
            case "offset_at" -> admin.listOffsets(Map.of(first, OffsetSpec.forTimestamp(request.ts)))
                    .partitionResult(first).get().offset();
            case "delete_records" -> admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(request.offset)))
                    .all().get();
            case "groups" -> admin.listConsumerGroups().all().get().stream().map(it -> it.groupId()).toList();
            case "assignment" -> numbers(admin.describeConsumerGroups(List.of(group))
                    .all().get().get(group).members().iterator().next().assignment().topicPartitions());
            case "delete_group" -> admin.deleteConsumerGroups(List.of(group)).all().get();
            case "committed" -> admin.listConsumerGroupOffsets(group)
                    .partitionsToOffsetAndMetadata().get().get(first).offset();
            case "set_offset" -> admin
                    .alterConsumerGroupOffsets(group, Map.of(first, new OffsetAndMetadata(request.offset)))
                    .all().get();
            case "delete_offset" -> admin.deleteConsumerGroupOffsets(group, Set.of(first)).all().get();
            default -> throw new IllegalArgumentException("no such call: " + request.call);
        };
    }

    private static KafkaProducer<String, String> producer(Request request) {
        return new KafkaProducer<>(request.settings, new StringSerializer(), new StringSerializer());
    }

    private static KafkaConsumer<String, String> consumer(Request request) {
        return new KafkaConsumer<>(request.settings, new StringDeserializer(), new StringDeserializer());
    }

    private static List<Integer> numbers(Collection<TopicPartition> partitions) {
        return partitions.stream().map(TopicPartition::partition).toList();
    }

    private static void show(ConsumerRecord<String, String> it) {
        List<String> headers = new ArrayList<>();
        for (Header header : it.headers()) {
            headers.addAll(List.of(header.key(), new String(header.value(), StandardCharsets.UTF_8)));
        }
        print(new Line(it.partition(), it.offset(), it.timestamp(), it.key(), it.value(), headers));
    }

    private static void print(Object line) {
        System.out.println(JSON.valueToTree(line).toString());
    }
}
