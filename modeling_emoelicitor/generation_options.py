"""The arguments of `generate` that the pipeline honours. Any other is refused by name, so that none is ignored."""

from typing import Any

from transformers import GenerationConfig

from .base import given_settings

MAX_NEW_TOKENS = 512
SAMPLING_ARGUMENTS = {"temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"}
BEAM_ARGUMENTS = {"length_penalty", "early_stopping"}
HONOURED_ARGUMENTS = {
    *SAMPLING_ARGUMENTS,
    *BEAM_ARGUMENTS,
    *("do_sample", "num_beams", "streamer", "latent_seed", "use_cache"),
    *("max_new_tokens", "min_new_tokens", "max_time", "stop_strings", "stopping_criteria"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"),
    *("repetition_penalty", "no_repeat_ngram_size", "encoder_repetition_penalty", "encoder_no_repeat_ngram_size"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "prefix_allowed_tokens_fn"),
    *("logits_processor", "renormalize_logits", "remove_invalid_values", "watermarking_config"),
}
ALTERNATIVES = {
    "max_length": "It would count the prompt, which you do not see: use max_new_tokens.",
    "min_length": "It would count the prompt, which you do not see: use min_new_tokens.",
    "num_return_sequences": "Use num_replies.",
}


def with_generation_config(options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set. Those given by name win over those in a `generation_config`."""
    named = {name: value for name, value in options.items() if value is not None}
    return given_settings(named.pop("generation_config", None)) | named


def checked_generation_options(options: dict[str, Any], defaults: GenerationConfig) -> dict[str, Any]:
    known = vars(GenerationConfig())
    for name in options.keys() - HONOURED_ARGUMENTS:
        if options[name] is not False or name not in known:
            raise ValueError(f"The pipeline does not take {name}. {ALTERNATIVES.get(name, '')}".strip())
    if options.get("max_new_tokens", 0) > MAX_NEW_TOKENS:
        raise ValueError(f"max_new_tokens can be at most {MAX_NEW_TOKENS}.")
    if options.get("do_sample") is False and (unused := SAMPLING_ARGUMENTS & options.keys()):
        raise ValueError(f"With do_sample=False, {', '.join(sorted(unused))} would have no effect.")
    if (options.get("num_beams", defaults.num_beams) or 1) == 1 and (unused := BEAM_ARGUMENTS & options.keys()):
        raise ValueError(f"Without num_beams, {', '.join(sorted(unused))} would have no effect.")
    return {name: value for name, value in options.items() if name in HONOURED_ARGUMENTS}
