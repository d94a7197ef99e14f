"""Runs PyTorch's OpInfo database through `pumice.compile` and reports what passes, is refused or is wrong.

    python tests/python/opinfo.py [--dtypes float32 int64 bool] [--jobs 8] [NAME ...]

An entry passes if every sample that PyTorch can run and export gives PyTorch's answer.
The exit status is 1 if any entry is wrong or crashes.
"""

import argparse
import collections
import contextlib
import io
import json
import logging
import multiprocessing
import multiprocessing.connection
import os
import random
import signal
import sys
import warnings

# PyTorch is the reference on the CPU, and CUDA does not survive the fork that starts a worker.
if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import pumice

# From best to worst. An entry gets the worst verdict of its samples.
VERDICTS = ["not exportable", "pass", "refused", "wrong", "crash"]
SECONDS_PER_ENTRY = 300

# PyTorch leaves the values of these undefined, so only shapes and dtypes are compared.
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
# Which of several equal elements these point to is unspecified, so only their values are compared.
AMBIGUOUS_POSITIONS = {"kthvalue", "median", "mode", "nanmedian", "topk"}


def entries(dtype):
    return {entry.full_name: entry for entry in op_db if dtype in entry.supported_dtypes("cpu")}


class Calls(torch.nn.Module):
    """Several samples in one module, since most of the cost of a model is fixed."""

    def __init__(self, entry, samples):
        super().__init__()
        self.function = entry.op
        self.leaves, self.tree = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])

    def inputs(self):
        return tuple(
            leaf.detach().contiguous().clone() for leaf in self.leaves if isinstance(leaf, torch.Tensor)
        )

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        calls = pytree.tree_unflatten(leaves, self.tree)
        return [pytree.tree_leaves(self.function(first, *args, **kwargs)) for first, args, kwargs in calls]


def compare(name, actual, expected):
    assert len(actual) == len(expected)
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if not isinstance(wanted, torch.Tensor):
            assert got == wanted
            continue
        got = torch.as_tensor(got)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), (
            f"{got.shape} {got.dtype}, not {wanted.shape} {wanted.dtype}"
        )
        if name in UNINITIALISED or (name in AMBIGUOUS_POSITIONS and position == 1):
            continue
        if not wanted.is_floating_point():
            torch.testing.assert_close(got, wanted, rtol=0, atol=0)
            continue
        # Each element is held to 1e-4 of itself, or of the typical element where a sum may have cancelled.
        finite = wanted[wanted.isfinite()].double().abs()
        relative = max(1e-4, 4 * torch.finfo(wanted.dtype).eps)
        floor = relative * finite.median().item() if finite.numel() else 0
        torch.testing.assert_close(got, wanted, rtol=relative, atol=max(floor, 1e-5), equal_nan=True)


def compare_calls(name, actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        compare(name, got, wanted)


def judge(entry, samples, device):
    """The worst verdict of the samples, with its reason."""
    verdict, reason = judge_together(entry, samples, device)
    if verdict == "pass" or len(samples) == 1:
        return verdict, reason
    verdicts = (judge_together(entry, [sample], device) for sample in samples)
    return max(verdicts, key=lambda one: VERDICTS.index(one[0]))


def judge_together(entry, samples, device):
    try:
        module = Calls(entry, samples)
        expected = module(*module.inputs())
        program = torch.export.export(module, module.inputs(), strict=False)
    except Exception as error:
        return "not exportable", type(error).__name__
    try:
        compare_calls(entry.name, pumice.compile(program, device=device)(*module.inputs()), expected)
    except pumice.UnsupportedError as error:
        return "refused", str(error)
    except Exception as error:
        try:
            compare_calls(entry.name, program.module()(*module.inputs()), expected)
        except Exception:
            return "not exportable", "PyTorch's exported program is wrong too"
        message = " ".join(str(error).split())[:400]
        return "wrong", f"{type(error).__name__}: {message} for {samples[0].summary()[:400]}"
    return "pass", ""


def run_entry(entry, dtype, device, sample_count=8):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
        samples = list(entry.sample_inputs("cpu", dtype))
        samples = random.Random(0).sample(samples, min(sample_count, len(samples)))
        return judge(entry, samples, device) if samples else ("not exportable", "no samples")


def work(options, connection):
    logging.disable()
    torch.set_num_threads(1)
    device = pumice.Device(tier=options.tier)
    for name, dtype_name in iter(connection.recv, None):
        signal.alarm(SECONDS_PER_ENTRY)
        dtype = getattr(torch, dtype_name)
        connection.send(run_entry(entries(dtype)[name], dtype, device, options.samples))


def run_all(options, cases):
    """Yields each case with its verdict and reason. A crash costs only its own case."""
    context = multiprocessing.get_context("fork")
    waiting = collections.deque(cases)
    running = {}

    def start_worker():
        ours, theirs = context.Pipe()
        context.Process(target=work, args=(options, theirs), daemon=True).start()
        theirs.close()
        return ours

    def assign(connection):
        if waiting:
            running[connection] = waiting.popleft()
        connection.send(running.get(connection))

    for _ in range(options.jobs):
        assign(start_worker())
    while running:
        for connection in multiprocessing.connection.wait(list(running)):
            case = running.pop(connection)
            try:
                outcome = connection.recv()
            except EOFError:
                outcome, connection = ("crash", "the process ended"), start_worker()
            assign(connection)
            yield *case, *outcome


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="entries to run; all by default")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "int64", "bool"])
    parser.add_argument("--samples", type=int, default=8, help="the most samples for an entry and dtype")
    parser.add_argument("--tier", default="full", choices=["full", "plain", "minimum"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shard", default="1/1", help="as in 2/4, the second of four equal parts")
    parser.add_argument("--json", action="store_true", help="print every entry, as one JSON array a line")
    options = parser.parse_args()

    cases = [
        (name, dtype)
        for dtype in options.dtypes
        for name in entries(getattr(torch, dtype))
        if not options.names or name in options.names
    ]
    part, parts = map(int, options.shard.split("/"))
    counts = {dtype: collections.Counter() for dtype in options.dtypes}
    for name, dtype, verdict, reason in run_all(options, cases[part - 1 :: parts]):
        counts[dtype][verdict] += 1
        if options.json:
            print(json.dumps([name, dtype, verdict, reason]), flush=True)
        elif verdict != "pass":
            print(f"{verdict}: {name} in {dtype}: {reason}", flush=True)
    for dtype, count in counts.items():
        print(f"{dtype}:", ", ".join(f"{count[verdict]} {verdict}" for verdict in VERDICTS), file=sys.stderr)
    return int(any(count["wrong"] or count["crash"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
