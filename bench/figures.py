"""What is measured, and how it is printed."""

import operator
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = Path(__file__).parent / "workloads"
IMAGE = "registry.lab.test/tools:multi"
MEGABYTE = 1_000_000
HEADER = "| Measure | tekrun | Beside | Ratio | Target | Holds |\n| --- | --- | --- | --- | --- | --- |"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Figure:
    """One row. The target is a ratio to the peer's figure, or with `is_absolute` a figure itself."""

    name: str
    unit: str
    own: float
    target: float | None = None
    peer: tuple[str, float] | None = None
    is_absolute: bool = False
    is_strict: bool = False

    @property
    def ratio(self) -> float | None:
        return self.own / self.peer[1] if self.peer else None

    @property
    def holds(self) -> bool | None:
        judged = self.own if self.is_absolute else self.ratio
        compare = operator.lt if self.is_strict else operator.le
        return None if self.target is None or judged is None else compare(judged, self.target)

    def row(self) -> str:
        def amount(value: float) -> str:
            return f"{value:.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

        limit = "" if self.target is None else amount(self.target) if self.is_absolute else f"{self.target:.3g}"
        cells = [
            self.name,
            amount(self.own),
            f"{amount(self.peer[1])}, {self.peer[0]}" if self.peer else "",
            f"{self.ratio:.3g}" if self.ratio else "",
            limit and f"{'<' if self.is_strict else '≤'} {limit}",
            {True: "yes", False: "**no**", None: ""}[self.holds],
        ]
        return f"| {' | '.join(cells)} |"


def output(*command: str | Path, stdin: str | None = None) -> str:
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))}: exit {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def seconds(command: Command, env: Mapping[str, str] | None = None, stdout: Path = Path(os.devnull)) -> float:
    """The wall time of a command that must succeed."""
    with stdout.open("wb") as file:
        start = time.perf_counter()
        code = subprocess.call(command, env={**os.environ, **(env or {})}, stdout=file, stderr=subprocess.DEVNULL)
        elapsed = time.perf_counter() - start
    if code:
        raise SystemExit(f"{' '.join(map(str, command))}: exit {code}")
    return elapsed


def medians(rounds: int, *trials: Callable[[], float]) -> list[float]:
    """The trials take turns, so that a machine whose speed drifts favours none."""
    samples = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(of_trial) for of_trial in zip(*samples, strict=True)]
