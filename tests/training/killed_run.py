"""train.py, killed without warning: `mid-epoch` in the sixth step, or `mid-save` in the second checkpoint."""

import os
import signal
import sys

import train

from modeling_emoelicitor.training import EmoElicitorTrainer

method, step = {"mid-epoch": ("training_step", 5), "mid-save": ("_save_rng_state", 8)}[sys.argv[1]]
original = getattr(EmoElicitorTrainer, method)


def dying(trainer, *args):
    if trainer.state.global_step == step:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(trainer, *args)


setattr(EmoElicitorTrainer, method, dying)
train.main(sys.argv[2:])
