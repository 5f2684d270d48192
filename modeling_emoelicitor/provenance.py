"""What a checkpoint's weights were made from, and the licence that follows.

`config.provenance["sources"]` lists them, oldest first. A source is a model, `{"model": name, "license": id}`, or a
corpus, `{"corpus": name, "license": id}`, with a `"run"` if the Trainer recorded how it was trained on. The list is
shared with the weights, so it holds no path, no text of a corpus, and no name that its user gave to one.
"""

from typing import Any

from transformers import PreTrainedConfig

Source = dict[str, Any]

# Hub ids of licences that leave the choice of a licence to whoever derives a model.
PERMISSIVE = {
    *("afl-3.0", "apache-2.0", "bsd", "bsd-2-clause", "bsd-3-clause", "isc", "mit", "unlicense"),
    *("cc0-1.0", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "odc-by", "pddl"),
    *("cdla-permissive-1.0", "cdla-permissive-2.0", "cdla-sharing-1.0"),
}
FORMAT_1_STARTER = {"model": "the EmoElicitor starter of release 0.3", "license": "cc-by-nc-sa-4.0"}
FORMAT_1_STARTER_BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
UNRECORDED_RUN: Source = {"corpus": None, "license": None, "unrecorded": True}


def sources_of(config: PreTrainedConfig) -> list[Source]:
    if config.provenance:
        return list(config.provenance["sources"])
    return [{"model": config.base_model, "license": None}] if config.base_model else []


def add_source(config: PreTrainedConfig, source: Source) -> None:
    config.provenance = {**(config.provenance or {}), "sources": [*sources_of(config), source]}


def binding_licenses(config: PreTrainedConfig) -> list[str]:
    """The licences of sources whose terms pass to these weights."""
    return sorted({source["license"] for source in sources_of(config) if source.get("license")} - PERMISSIVE)


def license_of(config: PreTrainedConfig) -> str | None:
    if binding := binding_licenses(config):
        return binding[0] if len(binding) == 1 else "other"
    stated = [source["license"] for source in sources_of(config) if "model" in source and source.get("license")]
    return stated[-1] if stated else None


def format_1_provenance(config: PreTrainedConfig) -> dict[str, Any]:
    """Format 1 named only its base, and a fine-tune of a shared checkpoint named that one in its place.

    The starter's descendants are known by its backbone with latents of size 32, which fine-tuning cannot change.
    """
    text = config.get_text_config()
    has_its_shape = (text.model_type, text.hidden_size) == ("llama", 960) and text.num_hidden_layers == 32
    from_starter = config.latent_size == 32 and (config.base_model == FORMAT_1_STARTER_BASE or has_its_shape)
    sources = sources_of(config)
    if from_starter:
        later = [source for source in sources if source["model"] != FORMAT_1_STARTER_BASE]
        sources = [{"model": FORMAT_1_STARTER_BASE, "license": "apache-2.0"}, dict(FORMAT_1_STARTER), *later]
    return {"sources": [*sources, dict(UNRECORDED_RUN)]}
