"""A connection to one broker, with one request under way at a time."""

import select
import socket
import struct

from differential.codec import read_response, write_request
from harness.process import PATIENCE_SECONDS

# What stands for the reply when the broker hangs up instead.
CLOSED = {"error_code": "CONNECTION_CLOSED"}


class Connection:
    def __init__(self, address):
        host, port = address.split(":")
        self._address = (host, int(port))
        self._socket = None
        self._sent = 0

    def call(self, api, version, **fields):
        self.send(api, version, "probe", fields)
        return self.receive()

    def send(self, api, version, client_id, fields):
        if not self._socket:
            self._socket = socket.create_connection(self._address, PATIENCE_SECONDS)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._sent += 1
        self._awaited = (api, version, self._sent)
        frame = write_request(*self._awaited, client_id, fields)
        if fields.get("acks") == 0:
            # There is no reply, so a second request finds out whether the connection has survived.
            self._awaited = ("ApiVersions", 0, -self._sent)
            frame += write_request(*self._awaited, client_id, {})
        self._socket.sendall(frame)

    def has_reply(self):
        return bool(select.select([self._socket], [], [], 0)[0])

    def receive(self):
        try:
            frame = self._read(*struct.unpack(">i", self._read(4)))
        except ConnectionResetError:
            self.close()
            return CLOSED
        reply = read_response(*self._awaited, frame)
        return reply if self._awaited[2] == self._sent else {}

    def close(self):
        if self._socket:
            self._socket.close()
            self._socket = None

    def _read(self, count):
        data = b""
        while len(data) < count:
            if not (more := self._socket.recv(count - len(data))):
                raise ConnectionResetError
            data += more
        return data
