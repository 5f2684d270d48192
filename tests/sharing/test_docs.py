"""The notebook and the docs' code blocks. Pushes go to a Hub on loopback.

They run on a starter with a tiny backbone and untrained heads, since the real one would take half an hour.
A block that needs outside data or a long run is fenced as `sh`, and is left out.
"""

import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import nbformat
import pytest
from huggingface_hub import cached_assets_path
from nbclient import NotebookClient
from processes import ROOT
from safetensors.torch import save_file

from modeling_emoelicitor import starter
from modeling_emoelicitor.safety import SafetyGuard, SafetyWeights

pytestmark = pytest.mark.hub
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.S | re.M)
PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text())]


@pytest.fixture(scope="module")
def small_starter(backbone_folder, tmp_path_factory):
    """Puts it where `starter_checkpoint` looks for the real one, in a cache of its own."""
    cache, build = tmp_path_factory.mktemp("assets"), starter._build
    settings = starter.STARTER.settings | {"reaction_layer": 1}
    small = replace(starter.STARTER, backbone=str(backbone_folder("llama")), revision=None, settings=settings)
    save_file(starter.trained_heads(starter.untrained(small)[0]).state_dict(), cache / "heads")
    try:
        SafetyGuard(SafetyWeights.from_file(starter.SAFETY))
    except OSError as error:
        pytest.skip(f"pretrained models do not download here: {error}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", str(cache))
        patch.setattr(starter, "cached_assets_path", partial(cached_assets_path, assets_dir=cache))
        patch.setattr(starter, "_build", lambda folder, *_: build(folder, cache / "heads", starter.SAFETY, small))
        yield starter.starter_checkpoint()


def loopback(hub):
    """Keeps the real cache, which holds the downloaded models."""
    return {name: value for name, value in hub.environment("").items() if name != "HF_HOME"}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_code_blocks_run(page, small_starter, hub, tmp_path):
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


def test_the_notebook_runs_and_pushes(small_starter, hub, tmp_path, monkeypatch):
    for name, value in loopback(hub).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "model.safetensors" in hub.files["models", "user/my-elicitor"]
