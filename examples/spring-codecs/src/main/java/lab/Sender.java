package lab;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Component;

@Component
class Sender {
    private final KafkaTemplate<String, String> template;

    Sender(KafkaTemplate<String, String> template) {
        this.template = template;
    }

    /** Returns the CPU time of this thread, which is the one that compresses, once all is acknowledged. */
    Duration send(String topic, List<String> lines) {
        // The first record connects and loads the codec, and so is not timed.
        template.send(topic, lines.get(0)).join();

        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long start = threads.getCurrentThreadCpuTime();
        var acknowledgements = lines.stream().skip(1).map(line -> template.send(topic, line)).toList();
        Duration spent = Duration.ofNanos(threads.getCurrentThreadCpuTime() - start);

        acknowledgements.forEach(CompletableFuture::join);
        return spent;
    }
}
