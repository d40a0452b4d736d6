#!/usr/bin/env python3
"""Runs the preflight cases against a tekrun binary, under `lab exec`. See ../README.md."""

import argparse
import difflib
import functools
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Files = dict[str, bytes]

HERE = Path(__file__).resolve().parent
REGISTRY = "https://registry.lab.test/v2"
OCI = "application/vnd.oci.image."
SECONDS_PER_COMMAND = 60
# The lab's password, plain and as it stands in an `auth` field.
NEVER_PRINTED = ("lab-password", "bGFiOmxhYi1wYXNzd29yZA")


class Broken(Exception):
    """tekrun broke its contract, so the rest of the case cannot be judged."""


def sha256(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def call(method: str, url: str, data: bytes | None = None, kind: str = "application/octet-stream") -> Any:
    headers = {"Accept": f"{OCI}index.v1+json, {OCI}manifest.v1+json", "Content-Type": kind}
    return urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method), timeout=30)


@functools.cache
def digest(image: str, arch: str | None = None) -> str:
    """The digest of REPOSITORY:TAG, or of its entry for one architecture."""
    repository, tag = image.split(":")
    body = call("GET", f"{REGISTRY}/{repository}/manifests/{tag}").read()
    if arch is None:
        return sha256(body)
    return next(str(m["digest"]) for m in json.loads(body)["manifests"] if m["platform"]["architecture"] == arch)


def push_blob(repository: str, kind: str, data: bytes) -> Json:
    location = call("POST", f"{REGISTRY}/{repository}/blobs/uploads/").headers["Location"]
    call("PUT", f"{location}&digest={sha256(data)}", data)
    return {"mediaType": kind, "digest": sha256(data), "size": len(data)}


def push_manifest(repository: str, kind: str, body: Json, tag: str | None = None) -> Json:
    data = json.dumps(body | {"schemaVersion": 2, "mediaType": OCI + kind}).encode()
    call("PUT", f"{REGISTRY}/{repository}/manifests/{tag or sha256(data)}", data, OCI + kind)
    return {"mediaType": OCI + kind, "digest": sha256(data), "size": len(data)}


def push_image(repository: str, arch: str, files: list[str], tag: str | None = None, cmd: str = "/bin/sh") -> Json:
    """The lab's tools image for `arch`, and one more layer that holds `files`, all empty."""
    manifest = json.load(call("GET", f"{REGISTRY}/tools/manifests/{arch}-only"))
    config = json.load(call("GET", f"{REGISTRY}/tools/blobs/{manifest['config']['digest']}"))
    for layer in manifest["layers"]:
        call("POST", f"{REGISTRY}/{repository}/blobs/uploads/?mount={layer['digest']}&from=tools")
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name in files:
            tar.addfile(tarfile.TarInfo(name))
    config["rootfs"]["diff_ids"].append(sha256(out.getvalue()))
    config["config"]["Cmd"] = [cmd]
    manifest["layers"].append(push_blob(repository, OCI + "layer.v1.tar+gzip", gzip.compress(out.getvalue(), mtime=0)))
    manifest["config"] = push_blob(repository, OCI + "config.v1+json", json.dumps(config).encode())
    platform = {"os": "linux", "architecture": arch}
    return push_manifest(repository, "manifest.v1+json", manifest, tag) | {"platform": platform}


def push_index(repository: str, tag: str, images: list[Json]) -> None:
    """An index of `images` and, as BuildKit makes them, an attestation for the platform unknown/unknown."""
    platform = {"os": "unknown", "architecture": "unknown"}
    statement = push_blob(repository, "application/vnd.in-toto+json", b"{}")
    config = platform | {"rootfs": {"type": "layers", "diff_ids": [statement["digest"]]}}
    body = {"config": push_blob(repository, OCI + "config.v1+json", json.dumps(config).encode()), "layers": [statement]}
    notes = {"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": images[0]["digest"]}
    attestation = push_manifest(repository, "manifest.v1+json", body) | {"platform": platform, "annotations": notes}
    push_manifest(repository, "index.v1+json", {"manifests": [*images, attestation]}, tag)


def publish() -> None:
    """Adds the images that the cases need and the lab lacks."""
    both = ["amd64", "arm64"]
    push_image("preflight/legacy", "amd64", ["etc/v8"], tag="v8")
    for tag in ["1.0", "2.0"]:
        push_index("preflight/app", tag, [push_image("preflight/app", arch, [f"etc/v{tag}"]) for arch in both])
    push_index("preflight/laptop-build", "1.0", [push_image("preflight/laptop-build", "arm64", ["etc/v1.0"])])
    whiteouts = ["bin/.wh.sh", "bin/.wh.bash"]
    images = [push_image("preflight/no-shell", arch, whiteouts, cmd="/bin/true") for arch in both]
    push_index("preflight/no-shell", "1.0", images)


def fill(data: bytes) -> bytes:
    """Replaces `<digest REPOSITORY:TAG>` and `<digest REPOSITORY:TAG ARCH>`."""
    return re.sub(rb"<digest ([^>]+)>", lambda found: digest(*found[1].decode().split()).encode(), data)


def read(folder: Path) -> Files:
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.as_posix(): (folder / path).read_bytes() for path in paths if ".git" not in path.parts}


def write(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def says(text: str, word: str) -> bool:
    """Letter case does not matter, and `a|b` takes either."""
    return any(choice in text.lower() for choice in word.lower().split("|"))


def compare(label: str, wanted: list[Json], got: list[Json], keys: list[str], text: str) -> Iterator[str]:
    """Pairs entries that agree on `keys`, and reports whatever is left over on either side."""
    left = list(got)
    for want in wanted:
        where = " ".join(str(want[key]) for key in keys)
        found = next((entry for entry in left if all(entry[key] == want[key] for key in keys)), None)
        if found is None:
            yield f"missing {label}: {where}"
            continue
        left.remove(found)
        if absent := [word for word in want["words"] if not says(found[text], word)]:
            yield f"{label} {where} does not say {absent}: {found[text]!r}"
    for entry in left:
        yield f"extra {label}: {' '.join(str(entry[key]) for key in keys)}: {entry[text]!r}"


class Case:
    """One case, copied into a temporary folder."""

    def __init__(self, source: Path, tekrun: str, scratch: Path) -> None:
        self.source, self.tekrun, self.work = source, tekrun, scratch / "work"
        self.expected: Json = json.loads(fill((source / "expected.json").read_bytes()))
        self.args = [*self.expected.get("flags", []), *self.expected.get("paths", ["."])]
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self.env |= {name: str(scratch / name.lower()) for name in ["TEKRUN_HOME", "DOCKER_CONFIG", "KUBECONFIG"]}
        self.env |= {"NO_COLOR": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        write(scratch / "docker_config", read(source / "docker"))
        self.files = self.load("in")
        if self.expected.get("git"):
            self.work.mkdir()
            self.git("init", "--quiet")
            if (source / "base").is_dir():
                self.commit("base")
                self.commit("head", "-p", "HEAD")
            else:
                self.commit("head")
        write(self.work, self.files)

    def git(self, *args: str) -> str:
        command = ["git", "-c", "user.name=Lab", "-c", "user.email=lab@lab.test", *args]
        return subprocess.check_output(command, cwd=self.work, env=self.env, text=True).strip()

    def commit(self, part: str, *parent: str) -> None:
        """Commits the input, with the files of `part` laid over it."""
        write(self.work, self.files | self.load(part))
        self.git("add", ".")
        self.git("update-ref", "HEAD", self.git("commit-tree", *parent, "-m", part, self.git("write-tree")))

    def copies(self, name: str) -> dict[str, str]:
        """The names that `name` stands for, with the number of each."""
        count = self.expected.get("copies", {}).get(name, 1)
        return {name.replace("NN", f"{n:02}"): f"{n:02}" for n in range(1, count + 1)}

    def load(self, part: str) -> Files:
        return {
            copy: fill(data).replace(b"<NN>", number.encode())
            for name, data in read(self.source / part).items()
            for copy, number in self.copies(name).items()
        }

    def wanted(self, key: str) -> list[Json]:
        return [entry | {"file": copy} for entry in self.expected[key] for copy in self.copies(entry["file"])]

    def run(self, *args: str) -> subprocess.CompletedProcess[str]:
        try:
            done = subprocess.run(
                [self.tekrun, *args],
                cwd=self.work,
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=SECONDS_PER_COMMAND,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Broken(f"{args[0]} took more than {SECONDS_PER_COMMAND} s") from None
        if any(secret in done.stdout + done.stderr for secret in NEVER_PRINTED):
            raise Broken(f"{args[0]} printed a password")
        return done

    def outcome(self, label: str, done: subprocess.CompletedProcess[str], code: int, files: Files) -> Iterator[str]:
        """Compares the exit code, and every byte in the folder."""
        if done.returncode != code:
            yield f"{label} exited with {done.returncode}, not {code}: {done.stderr.strip()[-200:]!r}"
        found = read(self.work)
        for name in sorted(files.keys() | found.keys()):
            if name not in found or name not in files:
                yield f"{label} {'left' if name in found else 'removed'} {name}"
            elif found[name] != files[name]:
                want, got = (side[name].decode(errors="replace").splitlines(keepends=True) for side in (files, found))
                changes = [line for line in difflib.ndiff(want, got) if line[0] in "+-"]
                yield f"after {label}, {name} differs (- wanted, + got): {changes[:4]}"

    def check(self, label: str, findings: list[Json], unchecked: list[Json] | None, files: Files) -> Iterator[str]:
        done = self.run("check", "-o", "json", *self.args)
        yield from self.outcome(label, done, exit_code(findings), files)
        try:
            report = json.loads(done.stdout)
            for entry in report["findings"] + report["unchecked"]:
                entry["file"] = os.path.normpath(entry["file"])
            keys = ["rule", "severity", "file", "line"]
            yield from compare(f"finding in {label}", findings, report["findings"], keys, "message")
            if unchecked is not None:
                yield from compare("unchecked item", unchecked, report["unchecked"], ["file", "line"], "reason")
            if report["checked"] < self.expected["checked"]:
                yield f"{label} checked {report['checked']} things, not at least {self.expected['checked']}"
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Broken(f"{label} printed no valid report ({error!r}): {done.stdout[:200]!r}") from None

    def check_and_fix(self) -> Iterator[str]:
        findings = self.wanted("findings")
        yield from self.check("check", findings, self.wanted("unchecked"), self.files)
        fix = self.expected.get("fix")
        if fix is None:
            if "--offline" not in self.args:  # the cases say nothing of such a `fix`
                yield from self.outcome("fix", self.run("fix", *self.args), exit_code(findings), self.files)
            return
        args, fixed = [*fix["flags"], *self.args], self.files | self.load("fixed")
        yield from self.outcome("fix --dry-run", self.run("fix", "--dry-run", *args), 0, self.files)
        done = self.run("fix", *args)
        yield from self.outcome("fix", done, 0, fixed)
        yield from (f"fix does not say {word!r}" for word in fix["words"] if not says(done.stdout + done.stderr, word))
        yield from self.check("the second check", [], None, read(self.work))

    def why(self, why: Json) -> Iterator[str]:
        done = self.run("why", "-f", why["file"])
        yield from self.outcome("why", done, 0, self.files)
        yield from (f"why does not say {word!r}" for word in why["words"] if not says(done.stdout, word))
        yield from (f"why says {word!r}" for word in why["not_words"] if says(done.stdout, word))

    def refused(self, args: list[str], word: str) -> Iterator[str]:
        done, label = self.run(*args), f"`{' '.join(args)}`"
        yield from self.outcome(label, done, 2, self.files)
        if not says(done.stderr, word):
            yield f"{label} does not say {word!r} on stderr"

    def failures(self) -> Iterator[str]:
        try:
            if "why" in self.expected:
                yield from self.why(self.expected["why"])
            elif "refused" in self.expected:
                for entry in self.expected["refused"]:
                    yield from self.refused(entry["args"], entry["word"])
            else:
                yield from self.check_and_fix()
        except Broken as error:
            yield str(error)


def exit_code(findings: list[Json]) -> int:
    return int(any(finding["severity"] == "error" for finding in findings))


def judge(source: Path, tekrun: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="preflight-") as scratch:
        return list(Case(source, tekrun, Path(scratch)).failures())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tekrun", required=True, metavar="PATH", help="the binary to test")
    parser.add_argument("--verbose", "-v", action="store_true", help="print every fault of a case, not only the first")
    parser.add_argument("cases", nargs="*", metavar="CASE_OR_DIR", help="a case's name or folder, or a folder of cases")
    options = parser.parse_args()
    tekrun = shutil.which(options.tekrun)
    if tekrun is None:
        parser.error(f"{options.tekrun} is not a program")
    cases: list[Path] = []
    for name in options.cases or [str(HERE / "cases")]:
        folder = Path(name) if Path(name).is_dir() else HERE / "cases" / name
        found = [path.parent for path in sorted([*folder.glob("expected.json"), *folder.glob("*/expected.json")])]
        if not found:
            parser.error(f"no case in {name}")
        cases += found
    try:
        publish()
    except OSError as error:
        parser.error(f"the lab's registry does not answer ({error}); start the lab and run this under `lab exec`")
    failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(functools.partial(judge, tekrun=os.path.abspath(tekrun)), cases)
        for case, faults in zip(cases, results, strict=True):
            failed += bool(faults)
            if faults and not options.verbose:
                faults = [faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else "")]
            for fault in faults:
                print(f"FAIL {case.name}: {fault}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
