package lab;

import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.concurrent.Semaphore;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;

/** Knows nothing of codecs: each batch names its own. */
@Component
class Listener {
    private final MessageDigest digest;
    private final Semaphore received = new Semaphore(0);

    Listener() throws NoSuchAlgorithmException {
        digest = MessageDigest.getInstance("SHA-256");
    }

    @KafkaListener(topics = "${lab.topic}")
    void receive(String line) {
        digest.update((line + "\n").getBytes(StandardCharsets.UTF_8));
        received.release();
    }

    /** Waits for that many lines. */
    String digestOf(int count) throws InterruptedException {
        received.acquire(count);
        return HexFormat.of().formatHex(digest.digest());
    }
}
