"""Pumice in a process of its own: Ctrl-C, a machine without Vulkan, and exit."""

import os
import signal
import subprocess
import sys

import pytest
import torch

import pumice
from support import DIGITS

MODEL = str(DIGITS / "model.pte")


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("variable", "advice"),
    [("PUMICE_VULKAN_LOADER", "libvulkan1"), ("VK_DRIVER_FILES", "mesa-vulkan-drivers")],
)
def test_without_vulkan_the_import_works_and_a_load_gives_advice(variable, advice):
    code = f"import pumice\ntry: pumice.load({MODEL!r})\nexcept pumice.NoDeviceError as error: print(error)"
    finished = python(code, **{variable: "/no/such/file"})
    assert (finished.returncode, finished.stderr) == (0, "")
    assert advice in finished.stdout


def test_exit_is_clean_while_a_daemon_thread_runs_a_model():
    finished = python(f"""
import threading, numpy, pumice
model, x, ran = pumice.load({MODEL!r}), numpy.load({str(DIGITS / "sample.npy")!r}), threading.Event()
def work():
    while True:
        model(x)
        ran.set()
threading.Thread(target=work, daemon=True).start()
ran.wait()
""")
    assert (finished.returncode, finished.stderr) == (0, "")


def test_ctrl_c_stops_an_endless_run_and_the_model_goes_on(tmp_path):
    def count_to(limit):
        return torch.while_loop(lambda count: count < limit, lambda count: (count + 1,), (limit * 0,))[0]

    pumice.export(count_to, torch.tensor(3), tmp_path / "loop.pt2")
    finished = python(f"""
import os, signal, threading, numpy, pumice
signal.signal(signal.SIGINT, signal.default_int_handler)
model = pumice.load({str(tmp_path / "loop.pt2")!r})
model(numpy.array(1))
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try: model(numpy.array(2**30))
except KeyboardInterrupt: print(model(numpy.array(5)))
""")
    assert (finished.stdout, finished.stderr) == ("5\n", "")


def test_ctrl_c_stops_the_command():
    def allow_ctrl_c():  # A shell's background jobs inherit it as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = ["pumice", "bench", MODEL, "--seconds", "100"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=allow_ctrl_c) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=1)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
