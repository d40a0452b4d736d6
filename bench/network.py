"""Measures a task's network beside slirp4netns, in namespaces of its own. It needs root.

    python3 bench/network.py TEKRUN [ROUNDS]

Exits with 1 if a transfer takes more than twice as long as with slirp4netns.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from figures import HEADER, Command, Figure, medians, output

SERVER = ("192.0.2.1", 5201)
SIZE = 1 << 30
CHUNK = 1 << 20
TARGET = 2
# The same client runs on both sides, and times the transfer alone.
CLIENT = f"""
import socket, sys, time
direction, buffer, left = sys.argv[1], bytearray({CHUNK}), {SIZE}
with socket.create_connection({SERVER}, timeout=120) as stream:
    start = time.perf_counter()
    stream.sendall(direction[0].encode())
    if direction == "upload":
        for _ in range(left // len(buffer)):
            stream.sendall(buffer)
        stream.shutdown(socket.SHUT_WR)
        left -= int(stream.recv(32))
    while count := stream.recv_into(buffer):
        left -= count
    assert left == 0
    print("seconds:", time.perf_counter() - start)
"""


def serve(listener: socket.socket) -> None:
    buffer = bytearray(CHUNK)
    while True:
        with listener.accept()[0] as stream:
            if stream.recv(1) == b"u":
                total = 0
                while count := stream.recv_into(buffer):
                    total += count
                stream.sendall(str(total).encode())
            else:
                for _ in range(SIZE // CHUNK):
                    stream.sendall(buffer)


def client(direction: str) -> list[str]:
    return ["/usr/bin/python3", "-c", CLIENT, direction]


def reported_seconds(text: str) -> float:
    return float(re.findall(r"seconds: (\S+)", text)[0])


def with_slirp4netns(direction: str) -> float:
    """With the MTU that its manual recommends."""
    output("ip", "netns", "add", "peer")
    ready, ready_writer = os.pipe()
    flags = ["--configure", "--mtu=65520", f"--ready-fd={ready_writer}", "--netns-type=path"]
    command = ["slirp4netns", *flags, "/run/netns/peer", "eth0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, pass_fds=[ready_writer], stdout=quiet, stderr=quiet) as helper:
        os.close(ready_writer)
        try:
            os.read(ready, 1)
            return reported_seconds(output("ip", "netns", "exec", "peer", *client(direction)))
        finally:
            os.close(ready)
            helper.kill()
            output("ip", "netns", "delete", "peer")


def with_tekrun(tekrun: str, folder: Path, direction: str, has_tun: bool) -> float:
    step = {"image": "tekrun.local/host", "command": client(direction)}
    task = {"apiVersion": "tekton.dev/v1", "kind": "Task", "metadata": {"name": "t"}, "spec": {"steps": [step]}}
    hide_tun: Command = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /dev/net; exec "$@"', "sh"]
    command: Command = ["env", f"TEKRUN_HOME={folder}", tekrun]
    output(*([] if has_tun else hide_tun), *command, "run", "-", stdin=json.dumps(task))
    return reported_seconds(output(*command, "logs", "last"))


def figures(tekrun: str, folder: Path, direction: str, rounds: int) -> list[Figure]:
    tap, veth, theirs = medians(
        rounds,
        lambda: with_tekrun(tekrun, folder, direction, has_tun=True),
        lambda: with_tekrun(tekrun, folder, direction, has_tun=False),
        lambda: with_slirp4netns(direction),
    )
    links = {"a tap interface": tap, "a veth pair": veth}
    peer = ("slirp4netns", theirs)
    return [Figure(f"1 GiB, {direction}, over {link}", "s", own, TARGET, peer) for link, own in links.items()]


def main(tekrun: str, rounds: str = "5") -> int:
    output("mount", "-t", "tmpfs", "none", "/run")
    output("ip", "link", "set", "lo", "up")
    output("ip", "address", "add", SERVER[0], "dev", "lo")
    threading.Thread(target=serve, args=[socket.create_server(SERVER)], daemon=True).start()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        rows = [row for way in ("download", "upload") for row in figures(tekrun, Path(folder), way, int(rounds))]
    print(HEADER, *(row.row() for row in rows), sep="\n")
    return int(not all(row.holds for row in rows))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--isolated", *arguments]:
            sys.exit(main(*arguments))
        case [_] | [_, _] as arguments:
            again = [sys.executable, "-B", __file__, "--isolated", *arguments]
            os.execvp("unshare", ["unshare", "--net", "--mount", *again])
        case _:
            sys.exit(__doc__)
