"""Compiles in many processes at once, and then times them one at a time while the others sleep."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import cast

import torch

from bench.contenders import CONTENDERS
from bench.measure import Result, Settings

type Job = tuple[str, str]  # A row and a contender.

PROCESSES = multiprocessing.get_context("forkserver")
# No more than this: other libraries look for CUDA as they load, after which a forked process cannot use it.
PROCESSES.set_forkserver_preload(["torch"])


def _work(job: Job, folder: str, threads: int, settings: Settings, connection: Connection) -> None:
    row, contender = job
    os.setpgrp()
    os.chdir(folder)
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    if settings.profiles:
        settings = dataclasses.replace(settings, profiles=settings.profiles / f"{row}.{contender}")
    try:
        start = time.perf_counter()
        measure = CONTENDERS[contender].prepare(row)
        connection.send({"prepare_s": time.perf_counter() - start})
        connection.recv()
        connection.send(measure(settings))
        connection.poll(None)  # Closing a device would disturb the next timing.
    except Exception as error:
        traceback.print_exc(limit=-4)
        connection.send({"failure": f"{type(error).__name__}: {' '.join(str(error).split())}"[:500]})


class Worker:
    def __init__(self, job: Job, folder: str, threads: int, settings: Settings) -> None:
        self.result: Result = {"row": job[0], "contender": job[1]}
        self.connection, theirs = PROCESSES.Pipe()
        self.process = PROCESSES.Process(target=_work, args=(job, folder, threads, settings, theirs))
        self.process.start()
        theirs.close()

    def receive(self, timeout: float) -> None:
        try:
            self.result |= (
                self.connection.recv() if self.connection.poll(timeout) else {"failure": "timed out"}
            )
        except (EOFError, ConnectionError):
            self.process.join()
            self.result["failure"] = f"crashed with exit code {self.process.exitcode}"
        if "failure" in self.result:
            self.stop()

    def stop(self) -> None:
        self.process.join(timeout=1)
        # The whole group, since a compiler that it started would disturb later timings.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(cast(int, self.process.pid), signal.SIGKILL)
        self.process.kill()
        self.process.join()


def run_together(jobs: Sequence[Job], settings: Settings, timeout: float) -> Iterator[Result]:
    threads = max(2, (os.cpu_count() or 1) // len(jobs))
    with contextlib.ExitStack() as cleanup:
        workers = []
        for job in jobs:
            workers.append(
                Worker(job, cleanup.enter_context(tempfile.TemporaryDirectory()), threads, settings)
            )
            cleanup.callback(workers[-1].stop)
        deadline = time.monotonic() + timeout
        for worker in workers:
            worker.receive(max(0, deadline - time.monotonic()))
        for worker in workers:
            if "failure" not in worker.result:
                worker.connection.send("measure")
                worker.receive(timeout)
            yield worker.result
        for worker in workers:
            worker.connection.close()
