"""The notebook and the docs' code blocks, on the real starter checkpoint. Pushes go to a Hub on loopback.

A block that needs outside data or a long run is fenced as `sh`, and is left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from processes import ROOT

pytestmark = pytest.mark.hub
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.S | re.M)
PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text())]


def loopback(hub):
    """Keeps the real cache, which holds the starter."""
    return {name: value for name, value in hub.environment("").items() if name != "HF_HOME"}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_code_blocks_run(page, starter_folder, hub, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = BLOCK.findall(page.read_text())
    commands = [["bash", "-euc", code] for language, code in blocks if language == "bash"]
    if program := "\n".join(code for language, code in blocks if language == "python"):
        commands.append([sys.executable, "-c", program])
    for command in commands:
        pushes = "push" in command[-1]
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run(
            command, cwd=tmp_path, env=env | (loopback(hub) if pushes else {}), capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr[-2000:]}"
        assert hub.files or not pushes


def test_the_notebook_runs_and_pushes(starter_folder, hub, tmp_path, monkeypatch):
    for name, value in loopback(hub).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
    assert "model.safetensors" in hub.files["models", "user/my-elicitor"]
