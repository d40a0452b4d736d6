"""Stands between the controller and the lab's registry, and prints its port and then each visit.

relay.py            a proxy
relay.py CERT KEY   the registry under another certificate
"""

import socket
import socketserver
import ssl
import sys
import threading

HUB = "10.77.0.1"


def copy(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
    except OSError:
        pass


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        near, far = self.request, socket.create_connection((HUB, 443))
        if sys.argv[1:]:
            own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            own.load_cert_chain(*sys.argv[1:])
            near = own.wrap_socket(near, server_side=True)
            far = ssl.create_default_context().wrap_socket(far, server_hostname="registry.lab.test")
        else:
            print(near.recv(4096).decode().splitlines()[0], flush=True)
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=copy, args=(far, near), daemon=True).start()
        copy(near, far)


server = socketserver.ThreadingTCPServer((HUB, 0), Relay)
print(f"{HUB}:{server.server_address[1]}", flush=True)
server.serve_forever()
