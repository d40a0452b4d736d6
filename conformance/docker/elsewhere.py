"""For a daemon that is started with --own-usr and --no-bridge."""

from project import Project, step, task


class Elsewhere(Project):
    def test_the_host_image_is_refused(self):
        self.assertIn("--image tekrun.local/host=", self.runs(task(step("true", "tekrun.local/host")), code=1))

    def test_a_sidecar_is_reached_without_a_bridge(self):
        probe = {"httpGet": {"port": 8080, "path": "/hostname"}}
        server = step("httpd -f -p 8080 -h /etc", name="web", readinessProbe=probe)
        output = self.runs(task(step("wget -qO- localhost:8080/hostname"), sidecars=[server]))
        self.assertRegex(output, r"(?s)no bridge network.*\| t-run-")
