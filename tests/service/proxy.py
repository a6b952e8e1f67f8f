"""An HTTP proxy on loopback that cuts, delays, repeats and slows messages, and a slow TCP link."""

import random
import re
import socket
import socketserver
import threading
import time
from contextlib import suppress

MODES = ("cut", "swallow", "deafen", "delay", "repeat", "slow")
_PACKET_BYTES = 1500


class Wire:
    """One direction of a slow link. Connections share it a packet at a time, as they would under TCP."""

    def __init__(self, bytes_a_second):
        self._rate, self._free_at, self._lock = bytes_a_second, 0, threading.Lock()

    def carry(self, size, is_slow):
        """Take as long as `size` bytes need, or until `is_slow` returns False."""
        for start in range(0, size, _PACKET_BYTES):
            if not is_slow():
                return
            with self._lock:
                seconds = min(size - start, _PACKET_BYTES) / self._rate
                arrival = self._free_at = max(self._free_at, time.monotonic()) + seconds
            time.sleep(max(arrival - time.monotonic(), 0))


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests to a server, one to a connection. While a mode is in `modes`:

    cut      connections are closed at once
    swallow  requests go nowhere, and are never answered
    deafen   requests arrive, and their answers are lost
    delay    each request and each answer is held for up to `seconds`
    repeat   each request is sent again, up to `seconds` later
    slow     each direction carries `bytes_a_second`, and a request that is given up on never arrives

    Requests for which `refuses` is true are cut in any mode.
    """

    daemon_threads, request_queue_size = True, 128

    def __init__(self, url, seconds=1, seed=0, bytes_a_second=30_000):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.modes, self.hindered = f"http://127.0.0.1:{self.server_address[1]}", set(), 0
        self._port, self._seconds, self._random = int(url.rpartition(":")[2]), seconds, random.Random(seed)
        self.refuses = lambda request: False
        self._closed, self._up, self._down = threading.Event(), Wire(bytes_a_second), Wire(bytes_a_second)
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
            if not head or "cut" in modes or self.refuses(request):
                return
            self._up.carry(len(request), lambda: "slow" in self.modes and _is_open(connection))
            if "slow" in modes and not _is_open(connection):
                return
            if "swallow" in modes:
                while "swallow" in self.modes and _is_open(connection) and not self._closed.wait(0.05):
                    pass
                return
            if "repeat" in modes:
                threading.Thread(target=self._ask, args=(request, True), daemon=True).start()
            answer = self._ask(request, "delay" in modes)
            if "delay" in modes:
                self._hold()
            self._down.carry(len(answer), lambda: "slow" in self.modes and _is_open(connection))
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


class Relay(socketserver.ThreadingTCPServer):
    """Passes TCP connections to a port, such as a database's. It is slow while `slow` is in `modes`."""

    daemon_threads = True

    def __init__(self, port, bytes_a_second):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.modes = self.server_address[1], set()
        self._port, self._up, self._down = port, Wire(bytes_a_second), Wire(bytes_a_second)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as upstream:
            answers = threading.Thread(
                target=self._pump, args=(upstream, connection, self._down), daemon=True
            )
            answers.start()
            self._pump(connection, upstream, self._up)
            answers.join()

    def _pump(self, source, sink, wire):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                wire.carry(len(data), lambda: "slow" in self.modes)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _is_open(connection):
    try:
        return bool(connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except BlockingIOError:
        return True
