"""The part of the Trainer that knows what a run is made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset
from peft import PeftModel
from transformers import Trainer
from transformers.trainer_utils import TrainOutput

from ..base import ElicitingModel
from ..provenance import sources_of
from ..sharing.terms import record_parent
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import EmoElicitorTrainingArguments
from .checkpoints import check_same_run, last_whole_checkpoint, starting_checkpoint, write_record
from .record import corpus_source, run_record


class RecordingTrainer(Trainer):
    args: EmoElicitorTrainingArguments
    model: ElicitingModel | PeftModel
    processing_class: EmoElicitorTokenizer
    train_dataset: Dataset
    eval_dataset: Dataset | None

    def __init__(self, *args: Any, record: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._given_record = record or {}
        self._record: dict[str, Any] = {}
        self._run: dict[str, Any] = {}  # this run's entry in the model's provenance

    def train(self, resume_from_checkpoint: str | bool | None = None, *args: Any, **kwargs: Any) -> TrainOutput:
        """Records the run in the model's provenance. It resumes only a checkpoint of this very run."""
        folder, wanted = str(self.args.output_dir), resume_from_checkpoint or self.args.resume_from_checkpoint
        if wanted is True and not last_whole_checkpoint(Path(folder)):
            raise FileNotFoundError(f"{folder} holds no checkpoint to resume.")
        checkpoint = None
        self._record = run_record(self, self._given_record)
        if wanted or self.args.resume:
            checkpoint = starting_checkpoint(folder, True, None if wanted in (True, None) else str(wanted))
        if checkpoint:
            check_same_run(Path(checkpoint), self._record)
        self.accelerator.wait_for_everyone()  # nobody writes to the folder before all have looked at it
        self._join_provenance(resumed=bool(checkpoint))
        output = super().train(checkpoint, *args, **kwargs)
        self._note_progress(self.state.best_global_step if self.args.load_best_model_at_end else None)
        return output

    def _join_provenance(self, resumed: bool) -> None:
        config, source = self.model.config, corpus_source(self.train_dataset, self._record)
        if config.provenance is None and config.base_model:  # straight from `from_backbone`
            record_parent(config, config.base_model)
        sources = sources_of(config)
        if resumed and sources and source["run"].items() <= sources[-1].get("run", {}).items():
            sources.pop()  # the model is this run's own, from before the interruption
        config.provenance = {**(config.provenance or {}), "sources": [*sources, source]}
        self._run = source["run"]
        self._note_progress()

    def _note_progress(self, kept_step: int | None = None) -> None:
        step = kept_step or self.state.global_step
        logged = next((entry for entry in self.state.log_history if entry["step"] == step and "eval_loss" in entry), {})
        figures = {name.removeprefix("eval_"): value for name, value in logged.items() if name.startswith("eval_")}
        self._run.update(
            steps=step,
            batch_size=self.get_total_train_batch_size(self.args),
            validation={name: value for name, value in figures.items() if not name.endswith(("time", "second"))},
        )

    def _init_training_state(
        self, max_steps: int, steps_an_epoch: int, epochs: int, checkpoint: str | None, trial: Any
    ) -> tuple[int, int]:
        position = super()._init_training_state(max_steps, steps_an_epoch, epochs, checkpoint, trial)
        if checkpoint and self.state.best_global_step and self.args.load_best_model_at_end:
            # The state names the best checkpoint by its path, where another run may lie once a folder has been moved.
            best = Path(checkpoint).resolve().with_name(f"checkpoint-{self.state.best_global_step}")
            if best.is_dir():
                self.state.best_model_checkpoint = str(best)
            else:
                self.state.best_model_checkpoint = self.state.best_metric = self.state.best_global_step = None
        # A run that ended in mid-epoch would take one more step before the Trainer saw that it was over.
        return (epochs, 0) if self.state.global_step >= max_steps else position

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Saves a checkpoint to resume from, with its record."""
        self._note_progress()
        super().save_model(output_dir, _internal_call=True)
        if self.args.should_save:
            write_record(Path(output_dir or str(self.args.output_dir)), self._record)
