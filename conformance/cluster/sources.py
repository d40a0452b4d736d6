"""Serves a folder's files, and its git repository, and prints its address. It pushes bundles too.

sources.py FOLDER                       what is under /private/ needs the password `secret-word`
sources.py FOLDER REGISTRY/NAME FILE    pushes a Task's file as a bundle, with the tag 1
"""

import base64
import gzip
import http.server
import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "lab"))
import images

HUB = "10.77.0.1"
FOLDER = Path(sys.argv[1])


class Source(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body=b"", kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("WWW-Authenticate", "Basic realm=lab")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        with (FOLDER / "visits").open("a") as visits:
            print(path, file=visits)
        login = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1])
        if path.startswith("/private/") and not login.endswith(b":secret-word"):
            return self.answer(401)
        path = path.removeprefix("/private")
        while path.startswith("/slow/") and not (FOLDER / path[1:]).exists():
            time.sleep(0.1)
        if path.startswith("/app.git/"):
            return self.git(path.removeprefix("/app"), query)
        file = FOLDER / path[1:]
        return self.answer(200, file.read_bytes()) if file.is_file() else self.answer(404)

    do_POST = do_GET

    def git(self, path, query):
        variables = {
            "GIT_PROJECT_ROOT": f"{FOLDER}/app",
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": "/" + path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | variables)
        head, body = answer.split(b"\r\n\r\n", 1)
        self.answer(200, body, dict(line.split(": ") for line in head.decode().splitlines())["Content-Type"])


def push(place, file):
    repository, text = images.Repository(*place.split("/", 1)), (FOLDER / file).read_bytes()
    facts = {"kind": "task", "name": json.loads(text)["metadata"]["name"], "apiVersion": "v1"}
    layer = repository.blob("layer.v1.tar+gzip", gzip.compress(text))
    layer["annotations"] = {f"dev.tekton.image.{key}": value for key, value in facts.items()}
    repository.manifest(
        "manifest.v1+json", {"config": repository.blob("config.v1+json", b"{}"), "layers": [layer]}, "1"
    )


if sys.argv[2:]:
    push(*sys.argv[2:])
else:
    server = http.server.ThreadingHTTPServer((HUB, 0), Source)
    print(f"http://{HUB}:{server.server_address[1]}", flush=True)
    server.serve_forever()
