"""EmoElicitor: write the reply that gets the reaction you want. Importing this registers the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration_emoelicitor import TASK, EmoElicitorConfig
from .modeling_emoelicitor import EmoElicitorModel
from .objective import EmoElicitorOutput
from .pipeline_emoelicitor import EmoElicitorPipeline
from .tokenization_emoelicitor import EmoElicitorTokenizer, as_conversation

__all__ = [
    "EmoElicitorConfig",
    "EmoElicitorModel",
    "EmoElicitorOutput",
    "EmoElicitorPipeline",
    "EmoElicitorTokenizer",
    "as_conversation",
]

AutoConfig.register(EmoElicitorConfig.model_type, EmoElicitorConfig)
AutoModel.register(EmoElicitorConfig, EmoElicitorModel)
AutoTokenizer.register(EmoElicitorConfig, EmoElicitorTokenizer)
PIPELINE_REGISTRY.register_pipeline(TASK, EmoElicitorPipeline, pt_model=AutoModel, type="text")

# With these, a saved checkpoint carries its code.
EmoElicitorConfig.register_for_auto_class()
EmoElicitorModel.register_for_auto_class("AutoModel")
EmoElicitorTokenizer.register_for_auto_class()
