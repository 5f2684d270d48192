"""A Trainer that anneals the KL term, logs the parts of the loss and validates on the ELBO."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from huggingface_hub import CommitInfo
from peft import PeftModel
from torch import Tensor, nn
from torch.utils.data import DataLoader, Sampler
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from ..base import ElicitingModel
from ..card import card_for
from ..hub import push_checkpoint
from ..loading import writing
from ..provenance import sources_of
from ..repository import CARD, Repository
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import EmoElicitorTrainingArguments
from .calibration import calibrate
from .checkpoints import check_same_run, last_whole_checkpoint, starting_checkpoint, write_record
from .collator import EmoElicitorCollator
from .corpus import reaction_names, thin_dominant_labels
from .cpu import prepare_cpu_for_training
from .models import merged_copy
from .record import corpus_source, label_names, run_record
from .schedule import kl_weight
from .statistics import check_figure, example_statistics, summarize

Batch = dict[str, Any]


class EmoElicitorTrainer(Trainer):
    """Takes `EmoElicitorTrainingArguments`, corpus splits as they are, and the tokenizer as `processing_class`.

    Args:
        record: What else the run depends on, by name. It is kept with each checkpoint, and must be the same to resume.
    """

    args: EmoElicitorTrainingArguments
    model: ElicitingModel | PeftModel
    processing_class: EmoElicitorTokenizer
    train_dataset: Dataset
    hub_model_id: str | None  # type: ignore[assignment]

    def __init__(
        self,
        model: ElicitingModel | PeftModel,
        args: EmoElicitorTrainingArguments,
        *,
        processing_class: EmoElicitorTokenizer,
        record: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        model.check_tokenizer(processing_class)
        names = label_names(kwargs.get("train_dataset") or kwargs.get("eval_dataset"))
        for name in names or []:
            processing_class.resolve_reaction(name)
        kwargs.setdefault("data_collator", EmoElicitorCollator(processing_class, model.config, names))
        has_own_figures = "compute_metrics" in kwargs or isinstance(kwargs.get("eval_dataset"), Mapping)
        if args.metric_for_best_model and not has_own_figures:
            check_figure(args.metric_for_best_model, model.config)
        kwargs.setdefault("compute_metrics", lambda predicted: summarize(torch.from_numpy(predicted.predictions)))
        super().__init__(model, args, processing_class=processing_class, **kwargs)
        if self.args.device.type == "cpu":
            prepare_cpu_for_training(self.args.num_threads)
        self._since_last_log: list[Tensor] = []
        self._given_record = record or {}
        self._record: dict[str, Any] = {}

    @property
    def kl_weight(self) -> float:
        return kl_weight(self.state.global_step, self.args.kl_annealing_steps, self.state.max_steps)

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
        return position

    def _get_train_sampler(self, train_dataset: Dataset | None = None) -> Sampler | None:
        rows = self.train_dataset if train_dataset is None else train_dataset
        if self.args.train_sampling_strategy in ("group_by_length", "batch_rebalance") and hasattr(rows, "__len__"):
            lengths = [self.data_collator([row])["input_ids"].shape[1] for row in rows]
            rows = Dataset.from_dict({self.args.length_column_name: lengths})
        return super()._get_train_sampler(rows)

    def _get_eval_sampler(self, eval_dataset: Dataset) -> None:
        """In the rows' own order, so that predictions line up with them."""
        return None

    def _get_dataloader(self, dataset: Dataset, *args: Any, **kwargs: Any) -> DataLoader:
        drops_last = self.args.dataloader_drop_last
        self.args.dataloader_drop_last = drops_last and kwargs.get("is_training", False)  # validation reads every row
        try:
            loader = super()._get_dataloader(dataset, *args, **kwargs)
        finally:
            self.args.dataloader_drop_last = drops_last
        if drops_last and hasattr(dataset, "__len__") and not len(loader):
            raise ValueError(f"--dataloader_drop_last leaves none of the {len(dataset)} rows to train on.")
        return loader

    def compute_loss(
        self, model: nn.Module, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        weighted = {**inputs, "kl_weight": self.kl_weight if model.training else 1.0}
        loss, output = super().compute_loss(model, weighted, True, num_items_in_batch)
        if not loss.isfinite().all():
            raise self._diverged("The loss is")
        if model.training and self.args.logging_strategy != "no":
            self._since_last_log.append(example_statistics(output))
        return (loss, output) if return_outputs else loss

    def prediction_step(
        self, model: nn.Module, inputs: Batch, prediction_loss_only: bool, ignore_keys: list[str] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """An example's prediction is its row of statistics, which is far smaller than its logits."""
        with torch.no_grad(), self.compute_loss_context_manager():
            loss, output = self.compute_loss(model, self._prepare_inputs(inputs), return_outputs=True)
        return loss.mean(), example_statistics(output), output["reply_lengths"]

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        # The same noise every time makes checkpoints comparable, and leaves training's own random numbers alone.
        device = self.args.device
        devices = [] if device.type == "cpu" else range(self.args.n_gpu) if self.args.n_gpu > 1 else [device]
        with torch.random.fork_rng(devices, device_type=device.type):
            torch.manual_seed(self.args.seed)
            return super().evaluation_loop(*args, **kwargs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._since_last_log:
            logs = {**logs, **summarize(torch.cat(self._since_last_log)), "kl_weight": self.kl_weight}
            self._since_last_log.clear()
        super().log(logs, start_time)

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        if not all(parameter.isfinite().all() for parameter in model.parameters() if parameter.requires_grad):
            raise self._diverged("Some weights are")
        self._note_progress()
        with writing(str(self.args.output_dir)):
            super()._save_checkpoint(model, trial)

    def _diverged(self, subject: str) -> FloatingPointError:
        return FloatingPointError(
            f"{subject} not finite at step {self.state.global_step}. The checkpoints in {self.args.output_dir} are "
            "from before that; try a lower learning rate."
        )

    def calibrate(self) -> None:
        """Calibrates the reaction head, if there is one, on the validation rows with dominant labels thinned."""
        model = self.accelerator.unwrap_model(self.model)
        if model.reaction_head is not None and self.eval_dataset is not None and not self.is_fsdp_enabled:
            rows = thin_dominant_labels(self.eval_dataset)
            with self.accelerator.autocast():
                calibrate(model, self.processing_class, rows.to_list(), reaction_names(rows))

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Saves a checkpoint that `AutoModel` loads: LoRA merged, with the tokenizer and a card. Does not push."""
        folder = Path(output_dir or str(self.args.output_dir))
        if _internal_call:
            super().save_model(str(folder), _internal_call=True)
            if self.args.should_save:
                folder.mkdir(parents=True, exist_ok=True)
                write_record(folder, self._record)
            return
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self.is_fsdp_enabled else None
        if not self.args.should_save:
            return
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        if isinstance(model, PeftModel):
            if weights is not None:
                raise ValueError("LoRA adapters cannot be merged under FSDP.")
            model = merged_copy(model)
        card = card_for(model.config, folder)
        with writing(folder):
            self.processing_class.save_pretrained(folder)
            model.save_pretrained(folder, state_dict=weights)
            (folder / CARD).write_text(card, encoding="utf-8")

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        if self.is_world_process_zero():
            self.hub_model_id = Repository(**self._hub_options(token=token, private=private)).id
        self.push_in_progress = None

    def push_to_hub(  # type: ignore[override]
        self, commit_message: str | None = "End of training", blocking: bool = True, **options: Any
    ) -> CommitInfo | Future[CommitInfo] | None:
        """Saves, then uploads the finished checkpoint and nothing else. `options` are those of `push_checkpoint`."""
        self.save_model()
        if not self.is_world_process_zero():
            return None
        options = self._hub_options(commit_message=commit_message, **options)
        push = partial(push_checkpoint, str(self.args.output_dir), **options)
        try:
            return push() if blocking else ThreadPoolExecutor(1).submit(push)
        except OSError as error:
            retry = ["emoelicitor push", self.args.output_dir, options["repo_id"]]
            retry += ["--public"] * (options["private"] is False)
            retry += ["--revision", options["revision"]] if options["revision"] else []
            raise OSError(f"{error}\nThe model is saved. To retry: {' '.join(map(str, retry))}") from None

    def _hub_options(self, **given: Any) -> dict[str, Any]:
        return {
            "repo_id": self.args.hub_model_id or Path(str(self.args.output_dir)).absolute().name,
            "private": self.args.hub_private_repo,
            "token": self.args.hub_token,
            "revision": self.args.hub_revision,
        } | {name: value for name, value in given.items() if value is not None}
