"""Where a run may write, and where it goes on from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers.trainer import TRAINER_STATE_NAME

from ..sharing.identity import differences

RECORD = "run.json"


def saved_step(checkpoint: Path) -> int | None:
    """The Trainer writes its state last, so a checkpoint whose state can be read was saved to the end."""
    try:
        return json.loads((checkpoint / TRAINER_STATE_NAME).read_bytes())["global_step"]
    except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
        return None


def last_whole_checkpoint(output_dir: Path) -> Path | None:
    steps = {path: step for path in output_dir.glob("checkpoint-*") if (step := saved_step(path)) is not None}
    return max(steps, key=steps.__getitem__, default=None)


def starting_checkpoint(output_dir: str, resume: bool, named: str | None) -> str | None:
    """The checkpoint to go on from, if any. A folder that holds something is open only to its own checkpoints."""
    folder = Path(output_dir)
    if named:
        if saved_step(Path(named)) is None:
            raise FileNotFoundError(f"{named} is not a whole checkpoint-N folder of a run, so it cannot be resumed.")
        if Path(named).resolve().parent != folder.resolve() and any(folder.glob("*")):
            raise FileExistsError(f"{folder} is not empty, and {named} is not its own. Choose another --output_dir.")
        return named
    if resume and (checkpoint := last_whole_checkpoint(folder)):
        return str(checkpoint)
    # A run that died before its first whole checkpoint left nothing of value.
    if any(not (resume and path.name.startswith("checkpoint-")) for path in folder.glob("*")):
        advice = "it holds no checkpoint to resume" if resume else "pass --resume to go on with that run"
        raise FileExistsError(f"{folder} is not empty: {advice}, or choose another --output_dir.")
    return None


def write_record(checkpoint: Path, record: Mapping[str, Any]) -> None:
    checkpoint.mkdir(parents=True, exist_ok=True)
    (checkpoint / RECORD).write_text(json.dumps(record, indent=1, default=str), encoding="utf-8")


def check_same_run(checkpoint: Path, record: Mapping[str, Any]) -> None:
    advice = "To train on from a finished model, give it as --backbone, with another --output_dir."
    if not (checkpoint / RECORD).exists():
        raise ValueError(
            f"{checkpoint} has no record of its run: only the release that saved it can resume it. {advice}"
        )
    recorded = json.loads((checkpoint / RECORD).read_bytes())
    if recorded.get("--latents"):
        recorded.setdefault("--latent_recipe", "paper")  # release 0.4 had no other, and so did not record it
    if changed := differences(recorded, record):
        raise ValueError(f"{checkpoint} cannot be resumed, since this run differs in: {changed}. {advice}")
    if recorded["--save_only_model"]:
        raise ValueError(f"{checkpoint} cannot be resumed: --save_only_model left out the optimiser. {advice}")
