"""Running the project's programs as users do, in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run(*words, env=None, check=True, **options):
    """Runs a program of the virtual environment."""
    command = [str(Path(sys.executable).with_name(words[0])), *map(str, words[1:])]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **(env or {})}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, **options)
    assert not (check and result.returncode), result.stderr[-3000:]
    return result
