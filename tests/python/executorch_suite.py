"""A pytest plugin that runs ExecuTorch's backend operator suite, from its own package, through `pumice.load`.

Each case is exported with no delegate and with the Vulkan partitioner. `make test-executorch` runs it.
"""

import collections
import copy
import types

import pytest
import torch
from torch.utils._pytree import tree_leaves

import pumice
from exporting import lower, save_pte
from support import assert_matches

OUTCOMES = ["passed", "refused", "wrong", "not exported"]


class CaseRunner:
    """Stands in for the suite's `test_runner` fixture."""

    _flow = types.SimpleNamespace(quantize=False)

    def __init__(self, vulkan, folder, record):
        self.vulkan, self.folder, self.record = vulkan, folder, record

    def lower_and_run_model(self, model, inputs, generate_random_test_inputs=True, dynamic_shapes=None):
        try:
            model.eval()
            expected = copy.deepcopy(model)(*copy.deepcopy(inputs))
            program = torch.export.export(model, copy.deepcopy(inputs), dynamic_shapes=dynamic_shapes)
            path = save_pte(self.folder, lower(program, self.vulkan))
        except Exception:
            return self.record("not exported", "")
        try:
            actual = pumice.load(path)(*tree_leaves(copy.deepcopy(inputs)))
        except pumice.UnsupportedError as error:
            return self.record("refused", str(error))
        try:
            assert_matches(tree_leaves(actual), tree_leaves(expected))
        except AssertionError:
            self.record("wrong", "")
            raise
        return self.record("passed", "")


@pytest.fixture(scope="session")
def device():
    return pumice.Device()


@pytest.fixture(params=[None, {}], ids=["portable", "vulkan"])
def test_runner(request, tmp_path, record_property, device):
    torch.manual_seed(0)
    return CaseRunner(request.param, tmp_path, record_property)


def pytest_terminal_summary(terminalreporter):
    counts = collections.Counter()
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    for report in reports:
        for outcome, cause in report.user_properties:
            counts[outcome] += 1
            if cause:
                terminalreporter.write_line(f"{report.nodeid}: {cause}")
    terminalreporter.write_line(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
