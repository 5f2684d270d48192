"""A Trainer that anneals the KL term, logs the parts of the loss and validates on the ELBO."""

from pathlib import Path
from typing import Any

import torch
from datasets import ClassLabel
from peft import PeftModel
from torch import Tensor
from transformers import Trainer

from ..card import model_card
from ..hub import push_checkpoint
from ..loading import writing
from .calibration import calibrate
from .collator import EmoElicitorCollator
from .corpus import reaction_names, thin_dominant_labels
from .cpu import prepare_cpu_for_training
from .models import merged_copy
from .run_summary import run_summary
from .schedule import kl_weight
from .statistics import example_statistics, summarize


class EmoElicitorTrainer(Trainer):
    """Takes `EmoElicitorTrainingArguments`, corpus splits as they are, and the tokenizer as `processing_class`."""

    args: Any
    model: Any
    processing_class: Any

    def __init__(self, model: Any, args: Any, *, processing_class: Any, **kwargs: Any) -> None:
        model.check_tokenizer(processing_class)
        features = getattr(kwargs.get("train_dataset") or kwargs.get("eval_dataset"), "features", {})
        names = features["reaction"].names if isinstance(features.get("reaction"), ClassLabel) else None
        for name in names or []:
            processing_class.resolve_reaction(name)
        kwargs.setdefault("data_collator", EmoElicitorCollator(processing_class, model.config, names))
        kwargs.setdefault("compute_metrics", lambda predicted: summarize(torch.from_numpy(predicted.predictions)))
        super().__init__(model, args, processing_class=processing_class, **kwargs)
        if self.args.device.type == "cpu":
            prepare_cpu_for_training(self.args.num_threads)
        self._since_last_log: list[Tensor] = []

    @property
    def kl_weight(self) -> float:
        return kl_weight(self.state.global_step, self.args.kl_annealing_steps, self.state.max_steps)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        weighted = {**inputs, "kl_weight": self.kl_weight if model.training else 1.0}
        loss, output = super().compute_loss(model, weighted, True, num_items_in_batch)
        if not loss.isfinite().all():
            raise self._diverged("The loss is")
        if model.training and self.args.logging_strategy != "no":
            self._since_last_log.append(example_statistics(output))
        return (loss, output) if return_outputs else loss

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        """An example's prediction is its row of statistics, which is far smaller than its logits."""
        with torch.no_grad(), self.compute_loss_context_manager():
            loss, output = self.compute_loss(model, self._prepare_inputs(inputs), return_outputs=True)
        return loss.mean(), example_statistics(output), output["reply_lengths"]

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        # The same noise every time makes checkpoints comparable, and leaves training's own random numbers alone.
        with torch.random.fork_rng([self.args.device] if self.args.device.type == "cuda" else []):
            torch.manual_seed(self.args.seed)
            return super().evaluation_loop(*args, **kwargs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._since_last_log:
            logs = {**logs, **summarize(torch.cat(self._since_last_log)), "kl_weight": self.kl_weight}
            self._since_last_log.clear()
        super().log(logs, start_time)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if not all(parameter.isfinite().all() for parameter in model.parameters() if parameter.requires_grad):
            raise self._diverged("Some weights are")
        with writing(self.args.output_dir):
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
        if _internal_call:
            return super().save_model(output_dir, _internal_call=True)
        folder = output_dir or self.args.output_dir
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self.is_fsdp_enabled else None
        if not self.args.should_save:
            return None
        model = self.accelerator.unwrap_model(self.model)
        if isinstance(model, PeftModel):
            if weights is not None:
                raise ValueError("LoRA adapters cannot be merged under FSDP.")
            model = merged_copy(model)
        with writing(folder):
            self.processing_class.save_pretrained(folder)
            Path(folder, "README.md").write_text(model_card(model.config, run_summary(self)), encoding="utf-8")
            return model.save_pretrained(folder, state_dict=weights)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        """Saves, then uploads the finished checkpoint and nothing else of the run."""
        self.init_hf_repo()
        self.save_model()
        if self.is_world_process_zero():
            return push_checkpoint(self.args.output_dir, str(self.hub_model_id), token=self.args.hub_token)
        return None
