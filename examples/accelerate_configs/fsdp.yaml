# The model sharded over the GPUs of one machine, for full fine-tuning. Set their number with --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
mixed_precision: bf16
num_machines: 1
num_processes: 2
fsdp_config:
  # Version 1 keeps the embeddings and heads in one unit, and the model reads their weights directly.
  fsdp_version: 1
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_sharding_strategy: FULL_SHARD
  fsdp_state_dict_type: FULL_STATE_DICT
  fsdp_use_orig_params: true
  # Every process loads the model and makes the new layers from the same seed.
  fsdp_sync_module_states: false
  fsdp_cpu_ram_efficient_loading: false
