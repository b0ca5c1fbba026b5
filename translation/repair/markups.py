"""How each family of open models writes a call. It reaches the text when the server's own parser misses it.

A call is any number of `WRAPPERS`, then a `Form`, then any number of `CLOSERS`. White space between them is free.
After a wrapper may also come a JSON object with a name and arguments (Hermes, Qwen 2.5 and 3, Llama 3, Mistral,
MiniMax M1, Granite), or a list of calls in Python (Llama 4, LFM).
"""

# ruff: noqa: RUF001

from typing import NamedTuple


class Parameters(NamedTuple):
    """Arguments that each have a tag of their own: `start` key `tag_end` `value_start` value `end`."""

    start: str
    tag_end: str
    end: str  # `{key}` stands for the key.
    value_start: str = ""
    on_own_lines: bool = False  # One newline on each side of a value belongs to the tags.


class Form(NamedTuple):
    """`start` name `tag_end`, then the arguments: `parameters` up to one of the `ends`, or else a JSON object."""

    start: str
    tag_end: str = ""
    parameters: Parameters | None = None
    ends: tuple[str, ...] = ()


def _invoke(prefix: str) -> Form:
    parameters = Parameters(f'<{prefix}parameter name="', ">", f"</{prefix}parameter>")
    return Form(f'<{prefix}invoke name="', ">", parameters, (f"</{prefix}invoke>",))


_DSML = [f"{bar}DSML{bar}{gap}" for bar in ("｜", "｜｜", "|") for gap in ("", " ")]
_M3 = "]<]minimax[>["

FORMS = (
    # Qwen3-Coder and later, Seed, Nemotron. With JSON, Llama 3.1.
    Form(
        "<function=",
        parameters=Parameters("<parameter=", ">", "</parameter>", on_own_lines=True),
        ends=("</function>", "</tool_call>"),
    ),
    # GLM.
    Form(
        "<tool_call>",
        parameters=Parameters("<arg_key>", "</arg_key>", "</arg_value>", value_start="<arg_value>"),
        ends=("</tool_call>",),
    ),
    # DeepSeek V3 and R1, V3.1, then V3.2 and later.
    Form("<｜tool▁call▁begin｜>function<｜tool▁sep｜>"),
    Form("<｜tool▁call▁begin｜>", "<｜tool▁sep｜>"),
    *map(_invoke, _DSML),
    # Kimi K2, then K3.
    Form("<|tool_call_begin|>", "<|tool_call_argument_begin|>"),
    Form(
        '<|open|>call tool="',
        "<|sep|>",
        Parameters('<|open|>argument key="', "<|sep|>", "<|close|>argument<|sep|>"),
        ("<|close|>call<|sep|>",),
    ),
    # MiniMax M2, then M3.
    _invoke(""),
    Form(f'{_M3}<invoke name="', ">", Parameters(f"{_M3}<", ">", f"{_M3}</{{key}}>"), (f"{_M3}</invoke>",)),
    # gpt-oss.
    Form("<|channel|>commentary to=", "<|message|>"),
    Form("<|channel|>analysis to=", "<|message|>"),
    Form("<|start|>assistant to=", "<|message|>"),
    # Mistral.
    Form("[TOOL_CALLS]"),
    # Gemma 4.
    Form("<|tool_call>call:"),
)

# What may stand between a name and its JSON.
BEFORE_JSON = (">", "=", "(", "[ARGS]", "```json", "```")

_SECTION_TAGS = (
    "tool_call",
    "tool_calls",
    "function_call",
    "function_calls",
    "tool-use",
    "TOOLCALL",
    "minimax:tool_call",
    "seed:tool_call",
    "longcat_tool_call",
    *(f"{prefix}{name}" for prefix in _DSML for name in ("function_calls", "tool_calls", "calls")),
)
WRAPPERS = (
    *(f"<{tag}>" for tag in _SECTION_TAGS),
    f"{_M3}<tool_call>",
    "<｜tool▁calls▁begin｜>",
    "<|tool_calls_section_begin|>",
    "<|open|>tools<|sep|>",
    "<|start|>assistant",
    "<|python_tag|>",
    "<|python_start|>",
    "<|tool_call_start|>",
    "<|tool_call|>",
    "[TOOL_CALLS]",
)
CLOSERS = (
    *(f"</{tag}>" for tag in _SECTION_TAGS),
    f"{_M3}</tool_call>",
    "</function>",
    "```<｜tool▁call▁end｜>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "<｜end▁of▁sentence｜>",
    "<|tool_call_end|>",
    "<|tool_calls_section_end|>",
    "<|close|>tools<|sep|>",
    "<|call|>",
    "<|python_end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<tool_call|>",
    ")</function>",
    "></function>",
    ";",
)

# In a parameter's tag, these say that its value is JSON and not raw text.
JSON_ATTRIBUTES = (
    'string="false"',
    *(f'type="{name}"' for name in ("number", "integer", "boolean", "null", "object", "array")),
)
