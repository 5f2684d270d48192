import json

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from modeling_emoelicitor import as_conversation


def test_the_reward_is_the_forecast_in_both_of_trls_formats(elicit):
    replies, reward = list(tiny.REPLIES.values()), elicit.reward("Anger")
    ranked = {result["reply"]: result["probability"] for result in elicit.rank("who", replies, "anger")}
    expected = pytest.approx([ranked[reply] for reply in replies], abs=1e-5)
    assert reward(prompts=["who"] * 3, completions=replies, completion_ids=[[1]] * 3) == expected
    messages = [[{"role": "assistant", "content": reply}] for reply in replies]
    assert reward(prompts=[as_conversation(["who"])] * 3, completions=messages) == expected


def test_empty_and_unsafe_completions_earn_nothing_and_distress_is_not_steered(elicit):
    completions = [" ", "that is your own fault, idiot", tiny.REPLIES["anger"]]
    assert elicit.reward("anger")(prompts=["who", "who", "hopeless"], completions=completions) == [0, 0, None]


def test_the_example_takes_grpo_steps(checkpoint, backbone_folder, tmp_path):
    import grpo

    log, policy = tmp_path / "log.jsonl", backbone_folder("llama")
    chats = ([*as_conversation(context), {"role": "assistant", "content": "oh"}] for context in tiny.CONTEXTS)
    log.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    trainer = grpo.main(
        f"{log} --policy {policy} --model {checkpoint} --output_dir {tmp_path / 'out'} --max_steps 3 --bf16 false "
        "--max_completion_length 6 --learning_rate 1e-2 --logging_steps 1 --use_cpu --disable_tqdm true".split()
    )
    steps = [entry for entry in trainer.state.log_history if "grad_norm" in entry]
    assert len(steps) == 3
    assert all(0 < step["rewards/happiness/mean"] < 1 and step["grad_norm"] > 0 for step in steps)
    before, after = (AutoModelForCausalLM.from_pretrained(folder) for folder in (policy, tmp_path / "out"))
    assert not any(map(torch.equal, before.parameters(), after.parameters()))
