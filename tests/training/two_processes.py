"""Under `accelerate launch`: one update as copies or as shards, and with shards a whole run that is resumed."""

import os
import sys
from contextlib import nullcontext

import torch
from accelerate.state import AcceleratorState, DistributedType, PartialState
from torch.distributed.fsdp._flat_param import FlatParamHandle
from training.one_update import one_update

from emoelicitor_cli import main


def allow_fsdp_on_the_cpu():
    """torch can shard over CPU processes, but accelerate falls back to copies there."""
    original = AcceleratorState.__init__

    def initialise(state, *args, fsdp_plugin=None, **kwargs):
        original(state, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin is not None:
            state.fsdp_plugin = fsdp_plugin
            # Moving Adam's two moments to the CPU would not copy them here, out of the buffer that they share.
            fsdp_plugin.optim_state_dict_config.offload_to_cpu = False
            for shared in (state, PartialState()):
                # The device would be cpu:0, which FSDP takes for another than that of the weights.
                shared.distributed_type, shared.device = DistributedType.FSDP, torch.device("cpu")

    AcceleratorState.__init__ = initialise
    # Moving gathered weights to the CPU frees their old memory, which here is the same memory.
    FlatParamHandle.to_cpu = lambda handle: nullcontext()


backbone, corpus, folder = sys.argv[1:]
is_sharded = os.environ.get("ACCELERATE_USE_FSDP") == "true"
if is_sharded:
    allow_fsdp_on_the_cpu()
trainer, result = one_update(backbone, f"{folder}/update", batch_size=1)
held = sum(parameter.numel() for parameter in trainer.model.parameters())
if trainer.is_world_process_zero():
    torch.save(result | {"processes": trainer.args.world_size, "held": held}, f"{folder}/result.pt")
if is_sharded:
    type(trainer.accelerator).end_training = lambda accelerator: accelerator.wait_for_everyone()
    train = f"train --data {corpus} --backbone {backbone} --max_steps 2 --eval_steps 1 --bf16 false --output_dir"
    assert main(f"{train} {folder}/whole".split()) == 0
    assert main(f"{train} {folder}/resumed --resume_from_checkpoint {folder}/whole/checkpoint-1".split()) == 0
torch.distributed.destroy_process_group()
