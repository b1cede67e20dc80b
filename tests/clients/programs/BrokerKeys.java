import org.apache.kafka.server.config.AbstractKafkaConfig;

/** Prints the name of every setting that Apache Kafka's broker has, the internal ones too. */
public class BrokerKeys {
    public static void main(String[] arguments) {
        AbstractKafkaConfig.CONFIG_DEF.names().forEach(System.out::println);
    }
}
