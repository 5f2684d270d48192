"""Encoding a rendered chat template so that only the template's own control tokens count as such.

The whole prompt is encoded in one piece, which gives the stock tokenizer's ids. But the tokenizer that does it knows
the control tokens only by random aliases. The template's are renamed to those, and the ones that a user typed are not.
"""

import json
import re
import uuid

from tokenizers import AddedToken, Tokenizer

from .conversation import encodable


def control_tokens(backend: Tokenizer, template: str) -> dict[int, AddedToken]:
    """Special tokens, and other added ones that the template gives a meaning, such as `<think>`."""
    return {
        token_id: token
        for token_id, token in backend.get_added_tokens_decoder().items()
        if token.special or (token.content.strip() and token.content in template)
    }


class PromptEncoder:
    def __init__(self, backend: Tokenizer, template: str) -> None:
        control = control_tokens(backend, template)
        state = json.loads(backend.to_str())
        self._id_of_token = {token["content"]: token["id"] for token in state["added_tokens"]}
        state.update(added_tokens=[token for token in state["added_tokens"] if token["id"] not in control])
        state.update(post_processor=None, padding=None, truncation=None)
        self._tokenizer = Tokenizer.from_str(json.dumps(state))
        secret = uuid.uuid4().hex
        self._escape, self._aliases = f"{secret}-", {t.content: f"<{secret}{i}>" for i, t in control.items()}
        self._tokenizer.add_tokens(
            [
                AddedToken(self._aliases[token.content], lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
                for token in control.values()
            ]
        )
        # Added tokens are numbered anew in the copy.
        self._stock_ids = {
            self._tokenizer.token_to_id(self._aliases.get(name, name)): token_id
            for name, token_id in self._id_of_token.items()
        }
        # Some vocabularies hold a control token as an ordinary piece too.
        self._pieces = {self._tokenizer.token_to_id(name): name for name in self._aliases}
        self._pieces.pop(backend.token_to_id(state["model"].get("unk_token") or ""), None)
        self._control = re.compile("|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))) or "(?!)")
        self._control_start = re.compile(f"(?={self._control.pattern}).", re.DOTALL)

    def escape(self, typed: str) -> str:
        """A user's text, to go into the template. `encode` gives it back as it was."""
        return self._control_start.sub(lambda match: match[0] + self._escape, encodable(typed))

    def first_control_id(self, rendered: str) -> int | None:
        match = self._control.search(rendered)
        return match and self._id_of_token[match[0]]

    def encode(self, rendered: str) -> list[int]:
        text = self._control.sub(lambda match: self._aliases[match[0]], rendered).replace(self._escape, "")
        ids = []
        for token in self._tokenizer.encode(text).ids:
            if token in self._pieces:
                ids += [piece for character in self._pieces[token] for piece in self._tokenizer.encode(character).ids]
            else:
                ids.append(self._stock_ids.get(token, token))
        return ids

    def encode_after(self, before: str, rendered: str) -> list[int]:
        """The ids of `rendered` in the middle of a prompt, without the space that some tokenizers put at a start."""
        head, whole = self.encode(before), self.encode(before + rendered)
        return whole[len(head) :] if whole[: len(head)] == head else self.encode(rendered)
