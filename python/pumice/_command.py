"""Starts the `pumice` command that a wheel carries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin" / "pumice", ["pumice", *sys.argv[1:]])
