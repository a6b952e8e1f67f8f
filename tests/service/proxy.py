"""An HTTP proxy on loopback that cuts, delays and repeats messages."""

import random
import re
import socket
import socketserver
import threading
from contextlib import suppress

MODES = ("cut", "swallow", "deafen", "delay", "repeat")


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests to a server, one to a connection. While a mode is in `modes`:

    cut      connections are closed at once
    swallow  requests go nowhere, and are never answered
    deafen   requests arrive, and their answers are lost
    delay    each request and each answer is held for up to `seconds`
    repeat   each request is sent again, up to `seconds` later
    """

    daemon_threads = True

    def __init__(self, url, seconds=1, seed=0):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.modes, self.hindered = f"http://127.0.0.1:{self.server_address[1]}", set(), 0
        self._port, self._seconds, self._random = int(url.rpartition(":")[2]), seconds, random.Random(seed)
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._closed.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, _):
        with suppress(OSError), connection.makefile("rb") as stream:
            head = b""
            while (line := stream.readline()).strip():
                head += b"" if line.lower().startswith(b"connection:") else line
            length = re.search(rb"(?i)content-length: (\d+)", head)
            request = head + b"Connection: close\r\n\r\n" + stream.read(int(length[1]) if length else 0)
            modes = set(self.modes)
            self.hindered += bool(modes)
            if not head or "cut" in modes:
                return
            if "swallow" in modes:
                stream.read()
                return
            if "repeat" in modes:
                threading.Thread(target=self._ask, args=(request, True), daemon=True).start()
            answer = self._ask(request, "delay" in modes)
            if "delay" in modes:
                self._hold()
            if not self.modes & {"cut", "swallow", "deafen"}:
                connection.sendall(answer)

    def _hold(self):
        return self._closed.wait(self._seconds * self._random.random() ** 2)

    def _ask(self, request, is_late):
        if is_late and self._hold():
            return b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as upstream:
            upstream.sendall(request)
            return b"".join(iter(lambda: upstream.recv(2**16), b""))
        return b""
