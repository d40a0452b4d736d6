"""`tekrun shell` with no terminal, where the daemon carries the command's streams."""

import subprocess

from project import PATIENCE, TEKRUN, Project, step, task


class Shell(Project):
    def shell(self, *command, **streams):
        arguments = [TEKRUN, "shell", "last", "--", *command]
        return subprocess.run(
            arguments, cwd=self.folder, env=self.env, capture_output=True, timeout=PATIENCE, check=True, **streams
        )

    def test_each_stream_has_its_own_bytes(self):
        self.runs(task(step("false", user=1000)), code=1)
        data = bytes(range(256)) * 4096
        done = self.shell("sh", "-c", "cat /dev/stdin; echo oops >/dev/stderr", input=data)
        self.assertTrue(done.stdout == data)
        self.assertTrue(done.stderr.endswith(b"oops\n"), done.stderr)

        with open("/dev/zero", "rb") as endless:
            self.assertEqual(self.shell("head", "-c", "3", stdin=endless).stdout, b"\0\0\0")
