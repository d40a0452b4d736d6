"""The job's images: made from Debian's packages by mmdebstrap, and kept between runs."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("LAB_TOOLS", "/var/cache/lab")) / "job"
SETUPS = Path(__file__).resolve().parent / "setup"
UNREAD = ["doc", "info", "locale", "man"]


@dataclass
class Recipe:
    """Debian's essential packages and `packages`, changed by the script `setup/NAME`."""

    name: str
    packages: list[str]
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> list[str]:
        return [
            "--variant=essential",
            f"--include={','.join(self.packages)}",
            *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in UNREAD),
            "--dpkgopt=force-unsafe-io",
            "bookworm",
        ]

    @property
    def archive(self) -> Path:
        """The image's files. Any change to the recipe gives another path."""
        recipe = repr(self.options).encode() + (SETUPS / self.name).read_bytes()
        return CACHE / f"{self.name}-{hashlib.sha256(recipe).hexdigest()[:12]}.tar.gz"

    def build(self) -> None:
        if self.archive.exists():
            return
        print(f"building {self.archive}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = CACHE / f"partial-{os.getpid()}-{self.name}.tar.gz"
        hook = '--customize-hook=chroot "$1" bash -euo pipefail -c "$SETUP"'
        # It mounts /proc and /sys for the packages' scripts.
        isolated = ["unshare", "--mount", "--propagation=private"]
        subprocess.run(
            [*isolated, "mmdebstrap", "--quiet", hook, *self.options, partial],
            env=os.environ | {"SETUP": (SETUPS / self.name).read_text()},
            stdin=subprocess.DEVNULL,
            check=True,
        )
        for outdated in CACHE.glob(f"{self.name}-*.tar.gz"):
            outdated.unlink()
        partial.rename(self.archive)


BUILDAH = Recipe(
    "buildah",
    ["buildah", "ca-certificates", "fuse-overlayfs", "libcap2-bin", "runc", "uidmap"],
    {"Env": ["PATH=/usr/sbin:/usr/bin", "BUILDAH_ISOLATION=chroot"]},
)
POSTGRES = Recipe(
    "postgres",
    ["postgresql-15"],
    {
        "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/usr/lib/postgresql/15/bin", "PGDATA=/var/lib/postgresql/data"],
        "Entrypoint": ["start-postgres"],
        "Cmd": ["postgres"],
    },
)
# The servers are for `forge.py`.
GIT = Recipe("git", ["git", "ca-certificates", "openssh-client", "openssh-server", "lighttpd", "lighttpd-mod-openssl"])
BASE = Recipe("base", ["libcap2-bin", "passwd"])
RECIPES = [BUILDAH, POSTGRES, GIT, BASE]

if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(Recipe.build, RECIPES))
