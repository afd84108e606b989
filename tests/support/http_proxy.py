"""An HTTP proxy on this machine that loses or holds back chosen requests and replies."""

import http.client
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    """Each of `faults` is used up by one request for the operation that it names."""

    def __init__(self, port):
        self.faults = deque()
        self.held = []
        self.connections = 0
        self.paths = []
        self._target = port
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, operation, *faults):
        """A fault is "lose reply", "hold request", "stay silent" or "bad gateway", or a function to
        call between the server's reply and losing it."""
        self.faults.extend((operation, fault) for fault in faults)

    def forward(self, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self._target)
        try:
            connection.request("POST", path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.proxy.connections += 1

    def do_POST(self):
        proxy = self.server.proxy
        request = self.path, self.rfile.read(int(self.headers["Content-Length"])), self.headers
        proxy.paths.append(self.path)
        fault = None
        if proxy.faults and f"/v1/{proxy.faults[0][0]}?" in self.path:
            _, fault = proxy.faults.popleft()
        self.close_connection = fault is not None
        if fault == "stay silent":
            self.rfile.read()  # until the client gives up
            return
        if fault == "hold request":
            proxy.held.append(request)
            return
        status, body = proxy.forward(*request)
        if callable(fault):
            fault()
        if fault == "bad gateway":
            self._reply(502, "text/html", b"<h1>Bad Gateway</h1>")
        elif fault is None:
            self._reply(status, "application/json", body)

    def _reply(self, status, media_type, body):
        try:
            self.send_response(status)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except OSError:  # a long poll that its client has given up
            self.close_connection = True

    def log_message(self, *arguments):
        pass
