import java.io.FileInputStream;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.HexFormat;

import static java.nio.charset.StandardCharsets.UTF_8;

/** Prints the name that Kafka takes from each certificate file, in hexadecimal. */
public class Subjects {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            try (var input = new FileInputStream(file)) {
                var read = CertificateFactory.getInstance("X.509").generateCertificate(input);
                String name = ((X509Certificate) read).getSubjectX500Principal().getName();
                System.out.println(HexFormat.of().formatHex(name.getBytes(UTF_8)));
            }
        }
    }
}
