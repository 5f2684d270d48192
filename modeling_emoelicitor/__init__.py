"""EmoElicitor: write the reply that gets the reaction you want. Importing this registers the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from . import loading
from .baselines import RecurrentConfig, RecurrentModel
from .configuration_emoelicitor import TASK, EmoElicitorConfig
from .conversation import as_conversation
from .modeling_emoelicitor import EmoElicitorModel
from .objective import EmoElicitorOutput
from .pipeline_emoelicitor import EmoElicitorPipeline
from .starter import starter_checkpoint
from .tokenization_emoelicitor import EmoElicitorTokenizer

__all__ = [
    "EmoElicitorConfig",
    "EmoElicitorModel",
    "EmoElicitorOutput",
    "EmoElicitorPipeline",
    "EmoElicitorTokenizer",
    "as_conversation",
    "starter_checkpoint",
]

for _config, _model in ((EmoElicitorConfig, EmoElicitorModel), (RecurrentConfig, RecurrentModel)):
    AutoConfig.register(_config.model_type, _config)
    AutoModel.register(_config, _model)
    AutoTokenizer.register(_config, EmoElicitorTokenizer)
PIPELINE_REGISTRY.register_pipeline(TASK, EmoElicitorPipeline, pt_model=loading.AutoModel, type="text")

# With these, a saved checkpoint carries its code.
EmoElicitorConfig.register_for_auto_class()
EmoElicitorModel.register_for_auto_class("AutoModel")
EmoElicitorTokenizer.register_for_auto_class()
