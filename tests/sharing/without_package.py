"""A user without the package runs a shared checkpoint's card, then loads, saves, reloads and pushes it."""

import json
import re
import sys

for name in ("modeling_emoelicitor", "data_builder", "emoji", "sentencepiece", "datasets", "peft", "accelerate"):
    sys.modules[name] = None  # as if not installed

from huggingface_hub import ModelCard, constants  # noqa: E402
from transformers import AutoModel, AutoTokenizer, pipeline  # noqa: E402


def use(source):
    model, tokenizer = (auto.from_pretrained(source, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer))
    chat = [{"role": "user", "content": "I am so tired"}]
    inputs = tokenizer.apply_chat_template(chat, reaction=":joy:", add_generation_prompt=True, return_tensors="pt")
    generated = tokenizer.decode(model.generate(**inputs)[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    elicit = pipeline("emotion-elicitation", model=source, trust_remote_code=True)
    print(json.dumps([generated.strip(), *(item["reply"] for item in elicit(chat, reaction=elicit.reactions))]))
    return elicit, model, tokenizer


shared, copy = sys.argv[1:]
exec(re.search(r"```python\n(.*?)```", ModelCard.load(shared).text, re.S)[1], {})
use(shared)[0].save_pretrained(copy)
constants.HF_HUB_OFFLINE = True
_, model, tokenizer = use(copy)
constants.HF_HUB_OFFLINE = False
model.push_to_hub("user/again", tokenizer)
