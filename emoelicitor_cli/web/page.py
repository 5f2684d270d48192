"""A page for trying a checkpoint, on Gradio. Replies and messages reach the browser as text, never as markup."""

import functools
import html
from collections.abc import Callable
from typing import Any

import gradio as gr

from modeling_emoelicitor.conversation import as_conversation
from modeling_emoelicitor.request import default_steering

SUGGESTIONS = 3
BARS = 4
MAX_STRENGTH = 8
EXAMPLE = "I failed my driving test again."


def _conversation(text: str) -> list[dict[str, str]]:
    return as_conversation([line for line in (text or "").splitlines() if line.strip()])


def build_demo(elicit: Any) -> gr.Blocks:
    can_predict, can_guide = elicit.model.reaction_head is not None, elicit.model.config.label_dropout > 0
    usual_strength = default_steering(elicit.model.config)["guidance_scale"]

    def chances(conversation: str, reply: str) -> dict[str, float]:
        return {item["label"]: item["score"] for item in elicit.predict(_conversation(conversation), reply=reply)}

    def suggest(conversation: str, reaction: str, strength: float = usual_strength) -> list[dict[str, Any]]:
        options = {"reaction": reaction, "num_replies": SUGGESTIONS, "guidance_scale": strength if can_guide else 1}
        return [
            item | {"reactions": chances(conversation, item["reply"]) if can_predict and item["reply"] else None}
            for item in elicit(_conversation(conversation), **options)
        ]

    def show(conversation: str, reaction: str, strength: float) -> list[Any]:
        shown = [
            value for item in suggest(conversation, reaction, strength) for value in (item["reply"], item["reactions"])
        ]
        return shown + [None] * (2 * SUGGESTIONS - len(shown))

    with gr.Blocks(title="EmoElicitor", analytics_enabled=False) as demo:
        gr.Markdown("# EmoElicitor")
        conversation = gr.Textbox(EXAMPLE, label="Conversation", lines=2, info="A turn a line; the last is theirs.")
        with gr.Row():
            reaction = gr.Dropdown(
                elicit.reactions, value=elicit.positive_reaction or elicit.reactions[0], label="They should feel"
            )
            strength = gr.Slider(1, MAX_STRENGTH, usual_strength, step=0.25, label="Strength", visible=can_guide)
        suggest_button, suggestions = gr.Button("Suggest replies", variant="primary"), []
        with gr.Row():
            for number in range(1, SUGGESTIONS + 1):
                with gr.Column(min_width=200):
                    suggestions += [
                        gr.Textbox(label=f"Suggestion {number}", lines=3, interactive=False),
                        _bars(can_predict),
                    ]
        with gr.Row(visible=can_predict):
            with gr.Column():
                draft, score_button = gr.Textbox(label="Your own draft"), gr.Button("Score my draft")
            draft_bars = _bars(can_predict)

        # One queue for all: the model answers one request at a time.
        one_at_a_time: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1}
        page = {**one_at_a_time, "api_visibility": "undocumented"}
        suggest_button.click(_explained(show), [conversation, reaction, strength], suggestions, **page)
        score_button.click(_explained(chances), [conversation, draft], draft_bars, **page)
        gr.api(_explained(suggest), api_name="suggest", **one_at_a_time)
        gr.api(_explained(chances), api_name="predict", **one_at_a_time)
    return demo


def _bars(visible: bool) -> gr.Label:
    return gr.Label(label="Predicted reaction", num_top_classes=BARS, show_heading=False, visible=visible)


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    """Shows the cause of a bad request. Gradio renders an error as HTML, so it is escaped."""

    @functools.wraps(function)
    def explained(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except ValueError as error:
            raise gr.Error(html.escape(str(error), quote=False), print_exception=False) from None

    return explained


def launch(elicit: Any, port: int | None, **options: Any) -> gr.Blocks:
    """On loopback alone, whatever Gradio's environment variables say, and with fonts that need no download."""
    demo = build_demo(elicit)
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    demo.launch(server_name="127.0.0.1", server_port=port, share=False, ssr_mode=False, theme=theme, **options)
    return demo
