"""What a model card says about the run."""

from typing import Any

from ..card import as_markdown_text

FIGURES = {
    "eval_negative_elbo": "Negative ELBO, nats a token",
    "eval_prior_perplexity": "Perplexity with the prior's mean",
    "eval_kl": "KL, nats a token",
    "eval_active_units": "Active latent units",
    "eval_reaction": "Log-loss of the predicted reaction, before calibration",
}


def run_summary(trainer: Any) -> str:
    state, arguments, rows = trainer.state, trainer.args, trainer.train_dataset
    corpus = getattr(getattr(rows, "info", None), "dataset_name", None) or "an unnamed corpus"
    kept = state.best_global_step if arguments.load_best_model_at_end else state.global_step
    figures: Any = next((entry for entry in state.log_history if entry["step"] == kept and "eval_loss" in entry), {})
    table = "".join(f"| {title} | {figures[key]:.4g} |\n" for key, title in FIGURES.items() if key in figures)
    return (
        f"- Data: {len(rows or [])} rows of {as_markdown_text(corpus)}, whose terms may bind these weights\n"
        f"- Training: {state.global_step} steps of {trainer.get_total_train_batch_size(arguments)} examples, "
        f"at a learning rate of {arguments.learning_rate:g}\n"
    ) + (table and f"\n| On the validation rows | |\n|---|--:|\n{table}")
