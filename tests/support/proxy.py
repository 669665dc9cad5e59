"""A loopback proxy that a test can point elsewhere, or have rewrite what passes."""

import socket
import socketserver
import struct
import threading
from contextlib import suppress
from functools import partial

from deploy.stack.server import HOST, free_port

_METADATA, _API_VERSIONS = 3, 18
_LAST_METADATA_WITHOUT_IDS = 9


class Proxy(socketserver.ThreadingTCPServer):
    """Passes each new connection on to `target`, a (host, port)."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__((HOST, free_port()), None)
        self.target, self.port = target, self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_error):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _address):
        with suppress(OSError), socket.create_connection(self.target) as server:
            asked = {}
            arguments = (client, server, self.requests(client, asked))
            threading.Thread(target=_pump, args=arguments, daemon=True).start()
            _pump(server, client, self.replies(server, asked))

    def requests(self, source, _asked):
        return iter(partial(source.recv, 65536), b"")

    replies = requests


class OldManagedKafka(Proxy):
    """Makes a broker look like one with no topic ids, which refuses the `refused` topic configs."""

    def __init__(self, address, refused):
        host, _, port = address.rpartition(":")
        super().__init__((host, int(port)))
        self.address, self._refused = f"{HOST}:{self.port}", refused

    def requests(self, source, asked):
        for frame in _frames(source):
            api, _, number = struct.unpack_from(">hhi", frame, 4)
            asked[number] = api
            for name in self._refused:  # The broker refuses a name that it does not know.
                frame = frame.replace(name.encode(), name.upper().encode())
            yield frame

    def replies(self, source, asked):
        real, own = (HOST.encode() + struct.pack(">i", at) for at in (self.target[1], self.port))
        for frame in _frames(source):
            if asked.pop(struct.unpack_from(">i", frame, 4)[0]) == _API_VERSIONS:
                # An entry is the API's number, its lowest version and its highest.
                at = frame.find(struct.pack(">hh", _METADATA, 0), 10) + 4
                frame = frame[:at] + struct.pack(">h", _LAST_METADATA_WITHOUT_IDS) + frame[at + 2 :]
            yield frame.replace(real, own)


def _frames(source):
    while len(length := source.recv(4, socket.MSG_WAITALL)) == 4:
        yield length + source.recv(int.from_bytes(length), socket.MSG_WAITALL)


def _pump(source, sink, pieces):
    with suppress(OSError):
        for piece in pieces:
            sink.sendall(piece)
    for end in source, sink:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
