"""A certificate authority for one test, by openssl, and what brokers and clients need to use it."""

import itertools
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.process import run

ELLIPTIC = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")
LOOPBACK = "subjectAltName=IP:127.0.0.1,DNS:localhost"


class Identity(NamedTuple):
    certificate: Path
    key: Path
    keystore: Path  # both in one file


class Authority:
    def __init__(self, directory: Path, name: str = "Test authority") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._numbers = itertools.count(1)
        self.certificate, self._key = directory / "ca.crt", directory / "ca.key"
        files = ("-keyout", self._key, "-out", self.certificate)
        run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            *ELLIPTIC,
            "-nodes",
            "-subj",
            f"/CN={name}",
            *files,
        )

    def issue(
        self,
        subject: str = "/CN=broker",
        extensions: str = LOOPBACK,
        days: int = 2,
        key: Sequence[str] = ELLIPTIC,
    ) -> Identity:
        """`subject` is as openssl takes it. With negative `days`, it has expired."""
        number = next(self._numbers)
        request, config, *files = (
            self._directory / f"{number}.{it}" for it in ("csr", "ext", "crt", "key", "pem")
        )
        made = Identity(*files)
        named = ("-utf8", "-subj", subject)
        run(
            "openssl",
            "req",
            "-newkey",
            *key,
            "-nodes",
            *named,
            "-keyout",
            made.key,
            "-out",
            request,
        )
        config.write_text(extensions)
        run(
            *("openssl", "x509", "-req", "-in", request, "-out", made.certificate),
            *("-CA", self.certificate, "-CAkey", self._key, "-set_serial", str(number)),
            *("-days", str(days), "-extfile", config),
        )
        made.keystore.write_text(made.key.read_text() + made.certificate.read_text())
        return made

    def broker_settings(self) -> dict[str, object]:
        """For a broker on loopback, with a new certificate. Its listeners are still to be named."""
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.issue().keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
        }

    def librdkafka_settings(self, user: Identity | None = None) -> dict[str, str]:
        settings = {"security.protocol": "SSL", "ssl.ca.location": str(self.certificate)}
        if user:
            settings["ssl.certificate.location"] = str(user.certificate)
            settings["ssl.key.location"] = str(user.key)
        return settings

    def java_settings(self, user: Identity | None = None) -> dict[str, str]:
        settings = {"security.protocol": "SSL", "ssl.truststore.type": "PEM"}
        settings["ssl.truststore.location"] = str(self.certificate)
        if user:
            settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(user.keystore)}
        return settings

    def context(self, user: Identity | None = None) -> ssl.SSLContext:
        """For Python's own sockets."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        if user:
            context.load_cert_chain(user.keystore)
        return context
