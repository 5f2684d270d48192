"""The settings saved with a checkpoint. The paper's variants are values of this one class."""

import math
import os
from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .provenance import format_1_provenance
from .pushing import SharedPart

TASK = "emotion-elicitation"
FORMAT_VERSION = 2
LATENT_KINDS = ("sequential", "single", "none")
LATENT_RECIPES = ("budget", "paper")
# For a backbone that states no limit, as XLNet does not. Its attention needs memory in the square of the length.
DEFAULT_MAX_POSITIONS = 2048


def max_positions(config: PreTrainedConfig) -> int:
    """The most tokens that a backbone reads at once."""
    stated = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    return stated if stated > 0 else DEFAULT_MAX_POSITIONS


def unsupported_backbone(config: PreTrainedConfig, cause: str) -> ValueError:
    name = f"{config.name_or_path} " if config.name_or_path else ""
    return ValueError(f"The backbone {name}is a '{config.model_type}' model, which is not supported: {cause}.")


def check_backbone(config: PreTrainedConfig) -> None:
    """What the configuration alone can show. `backbones.check_against_stock` tries the weights."""
    if config.is_encoder_decoder or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise unsupported_backbone(config, "it is not a causal language model")
    if getattr(config, "quantization_config", None):
        raise unsupported_backbone(config, "its weights are quantised. Start from the unquantised checkpoint")
    if config.model_type == "xlnet" and (config.attn_type != "bi" or config.bi_data):
        raise ValueError("An XLNet backbone needs attn_type='bi' and bi_data=False, as the published ones have.")


class ElicitingConfig(SharedPart, PreTrainedConfig):  # type: ignore[misc]
    """What every checkpoint records, the baselines' too. The reactions are in `id2label`.

    Args:
        base_model: The Hub model that training started from.
        output_vocab_size: Ids from here on are input-only (the emoji, on XLNet).
        control_token_ids: Ids that are never generated.
        tokenizer_fingerprint: Identifies the tokenizer that the model was made for.
        steering: This checkpoint's own defaults for the pipeline's `num_candidates`, `guidance_scale`, `temperature`,
            `top_k`, `undertones`, `approaches` and `stop_after_characters`. For a conversation with a system message,
            `system_approaches` takes the place of `approaches`.
        provenance: What the weights were made from: corpora, earlier checkpoints and their terms.
        format_version: The version of the checkpoint format.
    """

    base_model: str | None = None
    output_vocab_size: int | None = None
    control_token_ids: list[int] | None = None
    tokenizer_fingerprint: str | None = None
    steering: dict[str, Any] | None = None
    provenance: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version}, and this release of emoelicitor reads up "
                f"to version {FORMAT_VERSION}. Upgrade emoelicitor to open it."
            )
        super().__post_init__(**kwargs)
        if self.format_version == 1 and self.provenance is None:
            self.provenance = format_1_provenance(self)

    @property
    def max_positions(self) -> int:
        return max_positions(self)

    def record_base_model(self, name_or_path: str | os.PathLike) -> None:
        """A local path is nobody else's business, and a checkpoint may be shared."""
        getattr(self, "text_config", self).name_or_path = ""
        if not os.path.exists(name_or_path):
            self.base_model = str(name_or_path)

    @property
    def has_kl_budget(self) -> bool:
        return False

    @property
    def reactions(self) -> list[str]:
        labels: Any = self.id2label
        return [labels[index] for index in range(len(labels))]


class EmoElicitorConfig(ElicitingConfig):
    """Configuration of an `EmoElicitorModel`. The defaults are the paper's.

    Args:
        text_config: The backbone's configuration. XLNet-base by default.
        latents: "sequential" (one per reply token), "single" (T-CVAE, with a bag-of-words loss) or "none".
        latent_size: dz.
        latent_recipe: How the latents start and train; generation is the same for both. With "paper" they collapse in
            short runs, so `from_backbone` and `from_scratch` choose "budget".
        kl_budget: Under the "budget" recipe, the nats that a reply's latents may hold for each of its tokens.
        auxiliary_weight: α, the weight of the auxiliary or bag-of-words loss.
        use_next_utterance: Whether the posterior reads the next utterance, or only its label.
        label_dropout: The share of training examples that lose their label. Guidance needs it above zero.
        reaction_loss_weight: The weight of the reaction head's loss, in reply tokens. Zero means no such head.
        reaction_layer: The layer, counted from 1, whose states the reaction head reads. By default it is the last.
        rates_quality: Whether there is a head for sense, groundedness and usability, which counts in ranking. Training
            leaves it as it is, since a corpus has no such ratings.
        safety: The settings of the checkpoint's classifiers for distress and unsafe replies, if it has them.
    """

    model_type = "emoelicitor"
    sub_configs_defaults = {  # noqa: RUF012
        "text_config": SubConfigSpec(
            config_class=AutoConfig,
            model_type="xlnet",
            init_kwargs={"d_model": 768, "n_layer": 12, "n_head": 12, "d_inner": 3072},
        )
    }

    text_config: Any = None
    latents: str = "sequential"
    latent_size: int = 64
    latent_recipe: str = "paper"
    kl_budget: float = 1.0
    auxiliary_weight: float = 1.0
    use_next_utterance: bool = True
    label_dropout: float = 0.0
    reaction_loss_weight: float = 0.0
    reaction_layer: int | None = None
    rates_quality: bool = False
    safety: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if not __name__.startswith("transformers_modules"):
            # `pipeline` would ask to trust the checkpoint's code, although the installed package has the task.
            vars(self).pop("custom_pipelines", None)
        check_backbone(self.text_config)
        if self.latents not in LATENT_KINDS:
            raise ValueError(f"latents is {self.latents!r}, but must be one of: {', '.join(LATENT_KINDS)}.")
        if self.latent_recipe not in LATENT_RECIPES:
            recipes = ", ".join(LATENT_RECIPES)
            raise ValueError(f"latent_recipe is {self.latent_recipe!r}, but must be one of: {recipes}.")
        if not 0 < self.kl_budget < math.inf:
            raise ValueError(f"kl_budget is {self.kl_budget}, but must be a finite number above 0.")
        if self.latent_size < 1:
            raise ValueError(f"latent_size is {self.latent_size}, but must be at least 1.")
        if not 0 <= self.label_dropout < 1:
            raise ValueError(f"label_dropout is {self.label_dropout}, but must be at least 0 and below 1.")
        if min(self.auxiliary_weight, self.reaction_loss_weight) < 0:
            raise ValueError("auxiliary_weight and reaction_loss_weight cannot be negative.")
        layers = self.get_text_config().num_hidden_layers
        if self.reaction_layer is not None and not 1 <= self.reaction_layer <= layers:
            raise ValueError(f"reaction_layer is {self.reaction_layer}, but must be between 1 and {layers}.")

    def get_text_config(self, *args: Any, **kwargs: Any) -> PreTrainedConfig:
        """The language model's, also where the backbone reads images too."""
        return self.text_config.get_text_config()

    def to_dict(self) -> dict[str, Any]:
        pipeline = {"impl": "pipeline_emoelicitor.EmoElicitorPipeline", "pt": ["AutoModel"]}
        return {**super().to_dict(), "custom_pipelines": {TASK: pipeline}}

    @property
    def has_kl_budget(self) -> bool:
        return self.latents != "none" and self.latent_recipe == "budget"

    @property
    def bidirectional_context(self) -> bool:
        """XLNet reads context and label in both directions; a causal backbone reads them as it was trained to."""
        return bool(self.text_config.model_type == "xlnet")
