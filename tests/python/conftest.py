"""Fixtures for every Python test. Any message from Vulkan's validation layer fails its test."""

import os
import sys
from pathlib import Path

import hypothesis
import pytest
import torch

import pumice

os.environ.setdefault("PUMICE_VALIDATE", "1")
os.environ.setdefault("VK_ADD_LAYER_PATH", str(Path(sys.prefix, "share", "vulkan", "explicit_layer.d")))
os.environ.setdefault("PUMICE_POISON", "1")
os.environ.setdefault("PUMICE_CACHE_DIR", str(Path(__file__).parents[2] / "build" / "kernel-cache"))

pytest.register_assert_rewrite("support")
hypothesis.settings.register_profile(
    "pumice", derandomize=True, deadline=None, database=None, max_examples=20
)
hypothesis.settings.load_profile("pumice")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def device():
    """The default device, kept open so that each model does not open it again."""
    return pumice.Device()


@pytest.fixture(scope="session")
def tiers():
    return {tier: pumice.Device(tier=tier) for tier in ("full", "plain", "minimum")}


@pytest.fixture(params=["full", "plain", "minimum"])
def each_tier(request, tiers):
    """Runs the test once for each tier, and gives it the device."""
    return tiers[request.param]
