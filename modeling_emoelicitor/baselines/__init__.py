"""The paper's three recurrent baselines: S2S, ECM and MojiTalk."""

from .recurrent import RecurrentConfig, RecurrentModel

__all__ = ["RecurrentConfig", "RecurrentModel"]
