"""A user without the package loads a shared checkpoint, and saves it again. Prints the replies as JSON."""

import json
import sys

for name in ("modeling_emoelicitor", "data_builder", "emoji", "sentencepiece", "datasets", "peft", "accelerate"):
    sys.modules[name] = None  # as if not installed

from transformers import AutoModel, AutoTokenizer, pipeline  # noqa: E402

source, copy = sys.argv[1:]
model, tokenizer = (auto.from_pretrained(source, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer))
chat = [{"role": "user", "content": "I am so tired"}]
inputs = tokenizer.apply_chat_template(chat, reaction=":joy:", add_generation_prompt=True, return_tensors="pt")
generated = tokenizer.decode(model.generate(**inputs)[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
elicit = pipeline("emotion-elicitation", model=source, trust_remote_code=True)
elicit.save_pretrained(copy)
print(json.dumps([generated.strip(), *(item["reply"] for item in elicit(chat, reaction=elicit.reactions))]))
