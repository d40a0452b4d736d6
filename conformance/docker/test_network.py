"""The ports of this machine that steps reach, through a daemon that has a network of its own."""

import os
import socket
import socketserver
import threading
import time

from project import Project, step, task

HOST = "host.tekrun.internal"


class Echo(socketserver.StreamRequestHandler):
    """Answers only once the client has finished."""

    def handle(self):
        self.wfile.write(self.rfile.read())


def serve(test):
    """Starts a server on this machine's loopback, and gives its port."""
    server = test.enterContext(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo))
    threading.Thread(target=server.serve_forever).start()
    test.addCleanup(server.shutdown)
    return str(server.server_address[1])


class Network(Project):
    def test_only_a_given_port_of_the_machine_is_reached(self):
        port, other = serve(self), serve(self)
        (self.folder / "w").mkdir()
        (self.folder / "w/data").write_bytes(os.urandom(5_000_000))
        script = f"""
            for copy in 1 2 3 4; do nc {HOST} {port} </w/data >/tmp/$copy & done; wait
            for copy in 1 2 3 4; do cmp /w/data /tmp/$copy; done
            for closed in "{HOST} {other}" "127.0.0.1 {port}"; do nc $closed </dev/null && exit 1; done
            echo all is well"""
        self.assertIn("| all is well", self.runs(task(step(script)), "-w", "w=w", "--host-port", port))

    def test_an_upload_arrives_whole_though_its_step_has_ended(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        port = str(listener.getsockname()[1])
        self.write(task(step(f"#!/bin/bash\nhead -c 6000000 /dev/zero >/dev/tcp/{HOST}/{port}")))
        process = self.start("run", "in.yaml", "--host-port", port)
        received = 0
        with listener.accept()[0] as connection:
            while chunk := connection.recv(65536):
                received += len(chunk)
                # The step ends long before a slow reader has everything.
                time.sleep(0.01)
        self.finish(process)
        self.assertEqual(received, 6_000_000)

    def test_a_given_port_on_which_nothing_listens_gives_no_answer(self):
        unused = self.enterContext(socket.socket())
        unused.bind(("127.0.0.1", 0))
        port = str(unused.getsockname()[1])
        output = self.runs(task(step(f"wget -Y off -O- http://{HOST}:{port}/")), "--host-port", port, code=1)
        self.assertRegex(output, "reset by peer|Broken pipe")

    def test_host_network_must_be_allowed(self):
        spec = {"podTemplate": {"hostNetwork": True}, "taskSpec": {"steps": [step("cat /proc/net/unix")]}}
        run = {"apiVersion": "tekton.dev/v1", "kind": "TaskRun", "metadata": {"name": "r"}, "spec": spec}
        self.assertIn("--allow host-network", self.runs(run, code=2))
        # The daemon's own socket is listed only in the network of its machine.
        self.assertIn("/api.sock", self.runs(run, "--allow", "host-network"))
