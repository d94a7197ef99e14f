"""Long checks for a real GPU: the same bits, flat memory, threads, reloading, and a tensor above 4 GiB."""

import argparse
import functools
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import pumice
from bench.contenders.with_pumice import Precision
from bench.measure import compare
from bench.suite import CASES

HOST_SLACK_MIB = 16  # Allocators keep a little.


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


class Soak:
    def __init__(self, row: str, precision: Precision, path: Path) -> None:
        case = CASES[row]()
        pumice.export(case.module, case.inputs, path)
        self.load = functools.partial(pumice.load, path, precision=precision)
        self.inputs = [tensor.numpy() for tensor in case.inputs]
        self.model = self.load()
        self.answer = self.model(*self.inputs)
        self.right = bool(compare(self.answer, case.expected(), precision)["right"])

    def repeats(self, model: pumice.Model) -> bool:
        return all(map(np.array_equal, model(*self.inputs), self.answer))

    def flat(self, count: int, reload: bool) -> tuple[bool, str]:
        """The first tenth of the turns lets the allocators settle."""
        settling, different = count // 10 + 1, 0
        for turn in range(settling + count):
            if turn == settling:
                host_before, before = resident_mib(), self.model.device.usage
            different += not self.repeats(self.load() if reload else self.model)
        host_growth, after = resident_mib() - host_before, self.model.device.usage
        growth = (after.allocated_bytes - before.allocated_bytes, after.live_objects - before.live_objects)
        passed = different == 0 and growth == (0, 0) and host_growth < HOST_SLACK_MIB
        memory = f"host {host_growth:+.1f} MiB, device {growth[0]:+} bytes and {growth[1]:+} objects"
        return passed, f"{different} of {count} differ; {memory}"

    def threads(self, seconds: float, count: int = 8) -> tuple[bool, str]:
        """Half of the threads share the model, and the others have an instance each."""

        def work(number: int) -> list[bool]:
            model = self.model.new_instance() if number % 2 else self.model
            outcomes = [self.repeats(model)]
            while time.monotonic() < end:
                outcomes.append(self.repeats(model))
            return outcomes

        end = time.monotonic() + seconds
        with ThreadPoolExecutor(count) as pool:
            outcomes = [outcome for each in pool.map(work, range(count)) for outcome in each]
        return all(outcomes), f"{outcomes.count(False)} of {len(outcomes)} runs on {count} threads differ"


def huge_tensor(gibibytes: float) -> tuple[bool, str]:
    x = torch.arange(int(gibibytes * 2**30) // 4, dtype=torch.int32)
    try:
        right = torch.equal(pumice.compile(lambda x: x + 1, x)(x), x + 1)
    except (pumice.UnsupportedError, pumice.OutOfMemoryError) as error:
        return True, f"refused: {error}"
    return right, f"{gibibytes} GiB"


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m bench.soak", description=__doc__, epilog="Zero skips a check."
    )
    parser.add_argument("--row", default="resnet50", choices=CASES, metavar="ROW")
    parser.add_argument("--precision", default="fp32", choices=("fp32", "fp16"))
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60, help="on 8 threads")
    parser.add_argument("--loads", type=int, default=500)
    parser.add_argument("--gibibytes", type=float, default=4.25, help="of one tensor")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(arguments.row, arguments.precision, Path(folder, "model.pt2"))
        checks: dict[str, Callable[[], tuple[bool, str]]] = {
            "answer": lambda: (soak.right, f"{arguments.row} on {soak.model.device.info.name}"),
            "runs": lambda: soak.flat(arguments.runs, reload=False),
            "seconds": lambda: soak.threads(arguments.seconds),
            "loads": lambda: soak.flat(arguments.loads, reload=True),
            "gibibytes": lambda: huge_tensor(arguments.gibibytes),
        }
        failures = 0
        for name, check in checks.items():
            if getattr(arguments, name, 1) > 0:
                passed, details = check()
                failures += not passed
                print(f"{name:10}{'passed' if passed else 'FAILED'}  {details}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
