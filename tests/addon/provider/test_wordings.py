"""Providers' own words, as recorded, printed by their source or quoted by their users, and what each teaches."""

import pytest

from crosswire.addon.provider.lessons import Lessons
from crosswire.protocol import jsonio
from crosswire.translation.error_reader import read_error
from tests.support.protocols import CHAT, RESPONSES

BODY = {
    "max_tokens": 128000, "temperature": 0, "top_p": 1, "presence_penalty": 1, "store": False, "stream_options": {},
    "include": [], "context_management": {}, "reasoning": {"effort": "xhigh", "summary": "auto"},
    "messages": [{"role": "user", "content": [{"type": "image_url"}, {"type": "file"}]}],
}  # fmt: skip
RESPONSES_ONLY = (["include"], ["context_management"])
CEILINGS = [
    "max_tokens is too large: 128000. This model supports at most 8192 completion tokens",
    "max_tokens: 128000 > 8192, which is the maximum allowed",
    "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    "InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, 8192]",
    "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the "
    "`context_window` for this model",
    "does not support max tokens > 8192",
    "The maximum tokens you requested exceeds the model limit of 8192.",
    "max_tokens=128000 cannot be greater than max_model_len=max_total_tokens=8192.",
    # No provider is known by these words, but they are usual ways to say it.
    "Invalid 'max_output_tokens': integer above maximum value. Expected a value <= 8192",
    "max_tokens must be between 1 and 8192",
    "max_tokens is too high: the maximum value is 8192",
    "max_new_tokens exceeds the maximum of 8192",
]
DROPS = {
    "Unsupported parameter: 'temperature' is not supported with this model.": "temperature",
    "temperature is deprecated for this model": "temperature",
    "invalid temperature: only 1 is allowed for this model": "temperature",
    "`temperature` and `top_p` cannot both be specified for this model.": "top_p",
    "Model grok-4.3 does not support parameter presencePenalty.": "presence_penalty",
    "Argument not supported on this model: presence_penalty": "presence_penalty",
    'Invalid JSON payload received. Unknown name "store": Cannot find field.': "store",
    '{"type":"extra_forbidden","loc":["body","stream_options"]}': "stream_options",
    "context_management: Extra inputs are not permitted": "context_management",
    "Encrypted content is not supported with this model.": "include",
}
EFFORTS = {
    "This model does not support effort level 'xhigh'. Supported levels: high, low, max.": ["low", "high", "max"],
    'invalid reasoning value: \'xhigh\' (must be "high", "low", or "none")': ["none", "low", "high"],
    "Reasoning is mandatory for this endpoint and cannot be disabled.": ["low", "medium", "high", "xhigh", "max"],
    "Budget 0 is invalid. This model only works in thinking mode.": ["low", "medium", "high", "xhigh", "max"],
    "Unrecognized request argument supplied: reasoning_effort": [],
    "Model grok-4 does not support parameter reasoningEffort.": [],
    "reasoning_effort xhigh is not supported for this model, supported values: [<ReasoningEffort.high: 'high'>, "
    "<ReasoningEffort.none: 'none'>]": ["none", "high"],
    "reasoning_effort is not enabled for this model": [],
}
WITHOUT_REASONING = {"forced_tools": "without_reasoning", "thinks_by_default": True}
OTHERS = {
    "Unsupported parameter: 'max_tokens' is not supported with this model.": {"limit_field": "max_completion_tokens"},
    "This model does not support assistant message prefill.": {"prefill": False},
    "unknown variant `image_url`, expected `text`": {"images": False},
    "image input is not supported": {"images": False},
    "deepseek-ai/DeepSeek-V4-Pro is not a multimodal model": {"images": False},
    "No endpoints found that support image input": {"images": False},
    "Invalid content type. image_url is only supported by certain models.": {"images": False},
    'think value "xhigh" is not supported for this model': {"rejected_efforts": ["xhigh"]},
    "Invalid value: 'custom'. Supported values are: 'function'.": {"custom_tools": False},
    "Tool 'tool_search' is not supported with gpt-5.": {"tool_search": False},
    "Invalid content part type: file": {"documents": False},
    "Invalid value: file. Supported values are: 'text','image_url','video_url' and 'video'.": {"documents": False},
    "unknown variant `file`, expected `text`": {"documents": False},
    '"thinking.type.enabled" is not supported for this model.': {"thinking": "adaptive"},
    '"thinking.type.disabled" is not supported for this model.': {"thinking": "always"},
    'To turn thinking off on this model, send "thinking": {"type": "between_tools"}': {"thinking": "between_tools"},
    "adaptive thinking is not supported on this model": {"thinking": "budget"},
    "thinking: Input tag 'adaptive' found using 'type' does not match": {"thinking": "budget"},
    "Expected `thinking` or `redacted_thinking`, but found `tool_use`.": {"thinking": "budget_or_adaptive"},
    '"llama3" does not support thinking': {"thinking": "never", "efforts": []},
    "Thinking mode does not support this tool_choice": WITHOUT_REASONING,
    "Thinking may not be enabled when tool_choice forces tool use.": WITHOUT_REASONING,
    "The tool_choice parameter does not support being set to required or object in thinking mode": WITHOUT_REASONING,
    "tool_choice 'required' is incompatible with thinking enabled": WITHOUT_REASONING,
    'tool_choice: type "tool" and "any" are not supported for this model.': {"forced_tools": "never"},
    "Function tools with reasoning_effort are not supported": {
        "reasoning_with_tools": False,
        "thinks_by_default": True,
    },
    "Invalid tool_choice type: 'object'. Supported string values: none, auto, required": {"named_tool_choice": False},
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.": {"call_ids": "nine_alphanumerics"},
    "'response_format.type' must be 'json_schema' or 'text'": {"json_output": "schema_only"},
    "'messages[0].role' does not support 'developer' with this model.": {"developer_role": False},
    "messages[0].role: unknown variant `developer`, expected one of `system`, `user`": {"developer_role": False},
    "role 'system' is not supported on this model": {"late_system": False},
    "Unexpected role 'system' after role 'tool'": {"late_system": False},
    "Jinja Exception: System message must be at the beginning.": {"late_system": False},
    "Conversation roles must alternate user/assistant/user/assistant/...": {"repeated_user": False},
    "Unexpected role 'user' after role 'tool'": {"user_after_tool": False},
    "The `reasoning_content` in the thinking mode must be passed back to the API.": {"reasoning_echo": "always"},
    "The content[].thinking in the thinking mode must be passed back to the API.": {"reasoning_echo": "always"},
    "thinking is enabled but reasoning_content is missing in assistant tool call": {"reasoning_echo": "always"},
    "'messages.3' : property 'reasoning_content' is unsupported": {"reasoning_echo": "never"},
    '{"type":"extra_forbidden","loc":["body","messages",1,"reasoning_content"]}': {"reasoning_echo": "never"},
    "Failed to initialize samplers: failed to parse grammar": {"schema_subset": "grammar"},
}


@pytest.mark.parametrize(
    ("error", "settings"),
    [
        *((message, {"max_output_tokens": 8192}) for message in CEILINGS),
        *((message, {"drop_fields": [name]}) for message, name in DROPS.items()),
        *((message, {"efforts": levels}) for message, levels in EFFORTS.items()),
        *OTHERS.items(),
        (
            {
                "message": "Your organization must be verified to generate reasoning summaries.",
                "param": "reasoning.summary",
                "code": "unsupported_value",
            },
            {"drop_fields": ["reasoning.summary"]},
        ),
    ],
)
def test_a_wording_teaches_its_setting_and_no_other(route, error, settings):
    protocol = RESPONSES if settings.get("drop_fields") in RESPONSES_ONLY else CHAT
    destination, lessons = route(f"protocol: {protocol}, base_url: 'http://a.example'"), Lessons()
    trial = lessons.trial(destination)
    assert trial.learn(read_error({"error": error}, 400), jsonio.dumps(BODY))
    trial.succeeded()
    assert trial.profile == destination.profile.adjusted(settings)
    is_about_this_request = "cannot both" in error
    assert lessons.profile(destination) == (destination.profile if is_about_this_request else trial.profile)
