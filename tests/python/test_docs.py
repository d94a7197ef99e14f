"""Runs the code in the manual. The C++ of the README is built by test_packaging.py."""

import os
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, code_blocks, run_command

PAGES = [
    "README.md",
    "docs/getting-started.md",
    "docs/python.md",
    "docs/precision.md",
    "docs/command-line.md",
    "docs/executorch.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")
    python = code_blocks(page, "python")
    commands = [line for line in "".join(code_blocks(page, "sh")).splitlines() if line.startswith("pumice ")]
    assert python or commands
    exec(compile("\n".join(python), page, "exec"), {"__name__": "manual"})
    for line in commands:
        run_command("bash", "-c", line)


def test_every_link_between_pages_resolves():
    links = [
        page.parent / target
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text())
    ]
    assert [link for link in links if not link.exists()] == []
