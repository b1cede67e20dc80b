package lab;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.kafka.clients.admin.NewTopic;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.config.TopicBuilder;

/** Sends each line of the file {@code lab.data} to {@code lab.topic}, and waits to hear it again. */
@SpringBootApplication
public class CodecLab {
    public static void main(String[] args) {
        SpringApplication.run(CodecLab.class, args).close();
    }

    @Bean
    NewTopic topic(@Value("${lab.topic}") String name) {
        return TopicBuilder.name(name).partitions(1).build();
    }

    @Bean
    ApplicationRunner roundTrip(Sender sender, Listener listener, NewTopic topic, @Value("${lab.data}") String data) {
        return arguments -> {
            List<String> lines = Files.readAllLines(Path.of(data));
            System.out.println("cpu-ms " + sender.send(topic.name(), lines).toMillis());
            System.out.println("sha256 " + listener.digestOf(lines.size()));
        };
    }
}
