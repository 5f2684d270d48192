"""KL annealing."""


def kl_weight(step: int, annealing_steps: float, total_steps: int) -> float:
    """Rises in a line from 0 to 1. An `annealing_steps` below 1 is a share of the run, and 0 turns annealing off."""
    steps = annealing_steps * total_steps if annealing_steps < 1 else annealing_steps
    return min(1.0, step / steps) if steps else 1.0
