"""A git server with one repository, which it gives only to those who log in, by HTTPS or SSH."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import recipes

ADDRESS = "10.77.0.1"
LAB_STATE = Path(os.environ.get("LAB_STATE", "/var/tmp/lab"))
USERNAME = "builder"
# It has what must be escaped in a URL.
PASSWORD = "p@ss/w%rd #1"

LIGHTTPD = """
server.modules = ("mod_openssl", "mod_auth", "mod_authn_file", "mod_alias", "mod_setenv", "mod_cgi")
server.bind = "{address}"
server.port = {port}
server.username = "git"
server.groupname = "git"
server.document-root = "/srv"
ssl.engine = "enable"
ssl.pemfile = "/tls.crt"
ssl.privkey = "/tls.key"
auth.backend = "plain"
auth.backend.plain.userfile = "/logins"
auth.require = ("/" => ("method" => "basic", "realm" => "git", "require" => "valid-user"))
alias.url = ("/git" => "/usr/lib/git-core/git-http-backend")
cgi.assign = ("" => "")
setenv.set-environment = ("GIT_PROJECT_ROOT" => "/srv", "GIT_HTTP_EXPORT_ALL" => "1")
"""


@dataclass
class Forge:
    https_port: int
    ssh_port: int
    commit: str
    private_key: str
    known_hosts: str

    @property
    def https_origin(self) -> str:
        return f"https://{ADDRESS}:{self.https_port}"

    @property
    def ssh_host(self) -> str:
        return f"{ADDRESS}:{self.ssh_port}"


@contextmanager
def serving(files: Path, root: Path) -> Iterator[Forge]:
    """Serves one commit of `files`. The servers are the git image's, which is unpacked in `root`."""
    root.mkdir()
    subprocess.run(["tar", "--numeric-owner", "-xf", recipes.GIT.archive, "-C", root], check=True)
    shutil.copytree(files, root / "srv/app")
    for name in ["tls.crt", "tls.key"]:
        shutil.copy(LAB_STATE / name, root)
    https_port, ssh_port = free_ports()
    (root / "lighttpd.conf").write_text(LIGHTTPD.format(address=ADDRESS, port=https_port))
    (root / "logins").write_text(f"{USERNAME}:{PASSWORD}\n")
    prepare = """
        mkdir /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /client; ssh-keygen -q -t ed25519 -N '' -f /host
        cd /srv/app; git init -q -b main; git add .
        git -c user.name=job -c user.email=job@lab.test commit -q -m 'Add the app'
        git rev-parse HEAD; chown -R git: .
    """
    commit = subprocess.check_output(["chroot", root, "sh", "-ec", prepare], text=True).strip()
    sshd = [f"ListenAddress={ADDRESS}:{ssh_port}", "AuthorizedKeysFile=/client.pub", "HostKey=/host", "LogLevel=ERROR"]
    with ExitStack() as servers:
        for port, command in [
            (https_port, ["/usr/sbin/lighttpd", "-D", "-f", "/lighttpd.conf"]),
            (ssh_port, ["/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", *(f"-o{it}" for it in sshd)]),
        ]:
            servers.enter_context(listening(root, command, port))
        known_hosts = f"[{ADDRESS}]:{ssh_port} {(root / 'host.pub').read_text()}"
        yield Forge(https_port, ssh_port, commit, (root / "client").read_text(), known_hosts)


def free_ports() -> tuple[int, int]:
    with socket.create_server((ADDRESS, 0)) as one, socket.create_server((ADDRESS, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


@contextmanager
def listening(root: Path, command: list[str], port: int) -> Iterator[None]:
    log = root / f"{port}.log"
    with log.open("w") as output, subprocess.Popen(["chroot", root, *command], stderr=output) as server:
        try:
            while not is_open(port):
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESS, port)) == 0
