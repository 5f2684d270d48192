"""The part of the Trainer that saves and pushes the finished model."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from peft import PeftModel

from ..card import card_for
from ..hub import push_checkpoint
from ..loading import writing
from ..repository import CARD, Repository
from .lora import merged_copy
from .trainer_records import RecordingTrainer


class SharingTrainer(RecordingTrainer):
    hub_model_id: str | None  # type: ignore[assignment]

    def merge_adapters(self) -> None:
        """Merges LoRA into the model itself, which ends its training. Saving then needs no second copy of it."""
        model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False, keep_torch_compile=False)
        if isinstance(model, PeftModel):
            self.model = self.model_wrapped = model.merge_and_unload()

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Saves a checkpoint that `AutoModel` loads: LoRA merged, with the tokenizer and a card. Does not push."""
        if _internal_call:
            return super().save_model(output_dir, _internal_call=True)
        folder = Path(output_dir or str(self.args.output_dir))
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self.is_fsdp_enabled else None
        if not self.args.should_save:
            return None
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        if isinstance(model, PeftModel):
            model = merged_copy(model)
        card = card_for(model.config, folder)
        with writing(folder):
            self.processing_class.save_pretrained(folder)
            model.save_pretrained(folder, state_dict=weights)
            (folder / CARD).write_text(card, encoding="utf-8")
        return None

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
