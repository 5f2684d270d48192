"""A Trainer that anneals the KL term, logs the parts of the loss and validates on the ELBO."""

import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor, nn
from torch.utils.data import DataLoader, Sampler
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from ..base import ElicitingModel
from ..loading import writing
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import EmoElicitorTrainingArguments
from .calibration import calibrate
from .collator import EmoElicitorCollator
from .corpus import thin_dominant_labels
from .cpu import set_threads
from .record import label_names
from .schedule import kl_weight, latent_learning_rate
from .statistics import check_figure, example_statistics, summarize
from .trainer_sharing import SharingTrainer

Batch = dict[str, Any]

MAX_COUNTED_ROWS = 5000
CUT_PARTS = {
    "older_turns": "older turns (--max_context_tokens)",
    "last_message": "the start of the last message (--max_context_tokens)",
    "reply": "the end of the reply (--max_reply_tokens)",
    "next_utterance": "the end of the next utterance (--max_reply_tokens)",
}
logger = logging.getLogger(__name__)


class EmoElicitorTrainer(SharingTrainer):
    """Takes `EmoElicitorTrainingArguments`, corpus splits as they are, and the tokenizer as `processing_class`.

    Args:
        record: What else the run depends on, by name. It is kept with each checkpoint, and must be the same to resume.
    """

    def __init__(
        self,
        model: ElicitingModel | PeftModel,
        args: EmoElicitorTrainingArguments,
        *,
        processing_class: EmoElicitorTokenizer,
        **kwargs: Any,
    ) -> None:
        model.check_tokenizer(processing_class)
        if any(weight.requires_grad and weight.dtype.itemsize < 4 for weight in model.parameters()):
            model.float()  # in 16 bits, most updates would be rounded away
        names = label_names(kwargs.get("train_dataset") or kwargs.get("eval_dataset"))
        for name in names or []:
            processing_class.resolve_reaction(name)
        kwargs.setdefault("data_collator", EmoElicitorCollator(processing_class, model.config, names))
        if args.latent_learning_rate and getattr(model, "latent_head", None) is None:
            raise ValueError(
                "--latent_learning_rate has no effect: this model has none of EmoElicitor's latent layers."
            )
        has_own_figures = "compute_metrics" in kwargs or isinstance(kwargs.get("eval_dataset"), Mapping)
        if args.metric_for_best_model and not has_own_figures:
            check_figure(args.metric_for_best_model, model.config)
        kwargs.setdefault("compute_metrics", lambda predicted: summarize(torch.from_numpy(predicted.predictions)))
        super().__init__(model, args, processing_class=processing_class, **kwargs)
        if self.is_fsdp_enabled and isinstance(model, PeftModel):
            raise ValueError("--lora_rank cannot be used with FSDP, which is for training every weight.")
        if self.is_fsdp_enabled and self.accelerator.is_fsdp2:
            raise ValueError("fsdp_version must be 1: the model reads its embeddings and heads directly.")
        if self.args.device.type == "cpu":
            set_threads(self.args.num_threads)
        self._since_last_log: list[Tensor] = []

    @property
    def kl_weight(self) -> float:
        return kl_weight(self.state.global_step, self.args.kl_annealing_steps, self.state.max_steps)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """The standard one, with the latent layers in groups of their own. One that the caller gave stays as it is."""
        is_new, optimizer = self.optimizer is None, super().create_optimizer(model)
        rate = self.args.latent_learning_rate or latent_learning_rate(self.model.config, self.args.learning_rate)
        if is_new and rate:
            latent = {p for name, p in (model or self.model).named_parameters() if "latent_head." in name}
            for group in list(optimizer.param_groups):
                if own := [p for p in group["params"] if p in latent]:
                    group["params"] = [p for p in group["params"] if p not in latent]
                    optimizer.add_param_group({**group, "params": own, "lr": rate})
        return optimizer

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        if isinstance(self.data_collator, EmoElicitorCollator) and hasattr(self.train_dataset, "__len__"):
            self._report_cut_rows(self.data_collator)
        return super().train(*args, **kwargs)

    def _report_cut_rows(self, collator: EmoElicitorCollator) -> None:
        total = len(self.train_dataset)
        counted = random.Random(0).sample(range(total), min(total, MAX_COUNTED_ROWS))
        counts = collator.count_cut(self.train_dataset[index] for index in counted)
        if counts["rows"] and self.is_world_process_zero():
            among = f"{total:,}" if len(counted) == total else f"a random {len(counted):,} of the {total:,}"
            parts = "; ".join(f"{counts[part]:,} lose {text}" for part, text in CUT_PARTS.items() if counts[part])
            logger.warning(f"{counts['rows']:,} of {among} training rows are cut: {parts}.")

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
        with writing(str(self.args.output_dir)):
            super()._save_checkpoint(model, trial)

    def _diverged(self, subject: str) -> FloatingPointError:
        return FloatingPointError(
            f"{subject} not finite at step {self.state.global_step}. The checkpoints in {self.args.output_dir} are "
            "from before that; try a lower learning rate."
        )

    def calibrate(self) -> None:
        """Calibrates the reaction head, if there is one, on the validation rows with dominant labels thinned."""
        model, rows = self.accelerator.unwrap_model(self.model), self.eval_dataset
        if model.reaction_head is None or not rows:
            return
        if isinstance(rows, Mapping):
            raise ValueError("Calibration needs one eval_dataset, and not a dict of them.")
        rows = thin_dominant_labels(rows if isinstance(rows, Dataset) else Dataset.from_list(list(rows)))
        with self._whole_heads(), self.accelerator.autocast():
            calibrate(model, self.processing_class, rows.to_list(), label_names(rows))

    @contextmanager
    def _whole_heads(self) -> Iterator[None]:
        """Under FSDP, every process gathers the embeddings and heads, and reads the same rows through the layers."""
        if not self.is_fsdp_enabled:
            yield
            return
        from torch.distributed.fsdp import FullyShardedDataParallel  # not every build of torch has it

        with FullyShardedDataParallel.summon_full_params(self.model_wrapped, recurse=False, writeback=True):
            yield
