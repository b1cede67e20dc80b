import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * {@code INPUT OUTPUT PAUSES KEY=VALUE...} writes each word's running count until it is stopped.
 *
 * <p>After counting a word, it stands still for as long as the folder PAUSES has a file of that
 * name. That is in the middle of a transaction.
 */
public final class WordCount {
    private WordCount() {}

    public static void main(String[] args) {
        StreamsBuilder topology = new StreamsBuilder();
        KStream<String, Long> counts = topology.stream(args[0], Consumed.with(Serdes.String(), Serdes.String()))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with("words", Serdes.String(), Serdes.String()))
                .count(Materialized.as("counts"))
                .toStream();
        counts.mapValues(count -> count.toString()).to(args[1], Produced.with(Serdes.String(), Serdes.String()));
        counts.foreach((word, count) -> pauseWhileExists(Path.of(args[2], word)));

        Properties settings = new Properties();
        for (String setting : List.of(args).subList(3, args.length)) {
            String[] keyAndValue = setting.split("=", 2);
            settings.put(keyAndValue[0], keyAndValue[1]);
        }
        KafkaStreams streams = new KafkaStreams(topology.build(), settings);
        streams.setGlobalStateRestoreListener(new RestoreReport());
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }

    private static void pauseWhileExists(Path file) {
        if (Files.exists(file)) {
            System.out.println("paused at " + file.getFileName());
            while (Files.exists(file)) {
                LockSupport.parkNanos(10_000_000);
            }
        }
    }

    private static final class RestoreReport implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long records) {
            System.out.println("restored " + records + " records from " + partition);
        }
    }
}
