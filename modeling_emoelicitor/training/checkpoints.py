"""Where a run may write, and where it goes on from."""

import json
from pathlib import Path

from transformers.trainer import TRAINER_STATE_NAME


def last_whole_checkpoint(output_dir: Path) -> Path | None:
    """The Trainer writes its state last, so a checkpoint whose state can be read was saved to the end."""
    steps = {}
    for state in output_dir.glob(f"checkpoint-*/{TRAINER_STATE_NAME}"):
        try:
            steps[state.parent] = json.loads(state.read_text(encoding="utf-8"))["global_step"]
        except json.JSONDecodeError:
            continue
    return max(steps, key=steps.__getitem__, default=None)


def starting_checkpoint(output_dir: str, resume: bool, named: str | None) -> str | None:
    """The checkpoint to go on from, if any. A new run is refused a folder that holds something."""
    folder = Path(output_dir)
    checkpoint = named or (last_whole_checkpoint(folder) if resume else None)
    if checkpoint:
        return str(checkpoint)
    # A run that died before its first whole checkpoint left nothing of value.
    if any(not (resume and path.name.startswith("checkpoint-")) for path in folder.glob("*")):
        advice = "it holds no checkpoint to resume" if resume else "pass --resume to go on with that run"
        raise FileExistsError(f"{folder} is not empty: {advice}, or choose another --output_dir.")
    return None
