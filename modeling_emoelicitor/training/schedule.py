"""KL annealing, and the latent layers' learning rate."""

from ..configuration_emoelicitor import ElicitingConfig

# Adam moves each weight by about the rate, and so a layer's output by about the rate times the layer's width.
LATENT_STEP = 0.1


def latent_learning_rate(config: ElicitingConfig, learning_rate: float) -> float | None:
    """At a rate that suits LoRA, the latent layers would put noise into every logit. None means no rate apart."""
    return min(learning_rate, LATENT_STEP / config.get_text_config().hidden_size) if config.has_kl_budget else None


def kl_weight(step: int, annealing_steps: float, total_steps: int) -> float:
    """Rises in a line from 0 to 1. An `annealing_steps` below 1 is a share of the run, and 0 turns annealing off."""
    steps = annealing_steps * total_steps if annealing_steps < 1 else annealing_steps
    return min(1.0, step / steps) if steps else 1.0
