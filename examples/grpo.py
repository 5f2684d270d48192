"""Teach a chat model to get a reaction: TRL's GRPO, with a checkpoint's forecast as the reward. Needs `trl`.

python examples/grpo.py support.csv --policy HuggingFaceTB/SmolLM2-135M-Instruct --model my-elicitor \
    --reaction satisfied --output_dir policy --max_completion_length 48
"""

from collections.abc import Sequence

from datasets import Dataset
from transformers import HfArgumentParser, pipeline
from trl import GRPOConfig, GRPOTrainer

import modeling_emoelicitor  # noqa: F401  (registers the task)
from data_builder import read_conversations


def main(argv: Sequence[str] | None = None) -> GRPOTrainer:
    parser = HfArgumentParser(GRPOConfig)  # type: ignore[arg-type]
    parser.add_argument("log", help="conversations, in any format that `emoelicitor build` reads")
    parser.add_argument("--policy", required=True, help="the chat model to train")
    parser.add_argument("--model", required=True, help="the EmoElicitor checkpoint that gives the reward")
    parser.add_argument("--reaction", default="happiness")
    config, given = parser.parse_args_into_dataclasses(argv)

    prompts = [{"prompt": reply.context} for chat in read_conversations(given.log) for reply in chat.replies()]
    elicit = pipeline("emotion-elicitation", model=given.model)  # type: ignore[call-overload]
    reward = elicit.reward(given.reaction)
    trainer = GRPOTrainer(given.policy, reward_funcs=reward, args=config, train_dataset=Dataset.from_list(prompts))
    trainer.train()
    trainer.save_model()
    return trainer


if __name__ == "__main__":
    main()
