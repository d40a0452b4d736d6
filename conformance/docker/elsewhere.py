"""For a daemon that is started with --own-usr and --no-bridge."""

import re

from project import Project, member, pipeline, step, task
from test_network import HOST, serve


class Elsewhere(Project):
    def test_the_host_image_is_refused(self):
        self.assertIn("--image tekrun.local/host=", self.runs(task(step("true", "tekrun.local/host")), code=1))

    def test_a_sidecar_is_reached_without_a_bridge(self):
        probe = {"httpGet": {"port": 8080, "path": "/hostname"}}
        server = step("httpd -f -p 8080 -h /etc", name="web", readinessProbe=probe)
        output = self.runs(task(step("wget -qO- localhost:8080/hostname"), sidecars=[server]))
        self.assertRegex(output, r"(?s)no bridge network.*\| t-run-")

    def test_the_network_of_the_daemons_machine_is_shared_only_if_allowed(self):
        def namespaces(*flags):
            # The number of a namespace that has ended may be used again, so each waits for the other.
            wait = 'mktemp -p /w; until [ "$(ls /w | wc -l)" = 2 ]; do sleep 0.1; done'
            look = step(f"readlink /proc/self/ns/net; {wait}")
            output = self.runs(pipeline(member("a", look), member("b", look)), *flags)
            return len(set(re.findall(r"net:\[\d+]", output)))

        self.assertEqual((namespaces(), namespaces("--allow", "host-network")), (2, 1))

    def test_a_failure_says_why_there_is_no_way_out(self):
        output = self.runs(task(step("false")), code=1)
        self.assertRegex(output, "has failed, and had no network but loopback.*no bridge network.*--allow host-network")
        self.assertRegex(self.tekrun("doctor"), "! network +tasks have loopback alone")

    def test_a_given_port_is_reached_without_a_bridge(self):
        port = serve(self)
        self.assertIn("| hello", self.runs(task(step(f"echo hello | nc {HOST} {port}")), "--host-port", port))
