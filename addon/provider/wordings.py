"""The words in which providers reject requests, as regular expressions over the lower-case message.

They are kept as text, so that none is compiled before the first rejection.
"""

from typing import NamedTuple

from crosswire.protocol import Json

UNSUPPORTED = (
    r"unsupported|not supported|n[o']t support|unknown|unrecognized|unexpected|not permitted|extra_forbidden"
    r"|not allowed|deprecated|not enabled|only (the default|1 is allowed|be set to 1)|cannot both"
)
# The field is known, and only what this request put in it is wrong.
BAD_VALUE = (
    r"(invalid|unsupported|unexpected|unknown) (value|type|variant)\b|should be|must be (a|an|one|between)\b"
    r"|out of range|(above|below) (max|min)imum|too long"
)
NO_VALUE_WOULD_DO = r"only (the default|1 is allowed|be set to 1)"
CLASHING_FIELDS = r"cannot both"
ABOUT_A_ROLE = r"role|messages"
QUOTED_INPUT = r"""['"]input['"]: .*|"input":.*"""  # Pydantic's errors end with the value, whatever was wrong.

STALE_REASONING = (
    r"invalid.{0,12}signature|signature.{0,30}(invalid|not valid|required)|corrupted thought signature"
    r"|invalid_encrypted_content|encrypted.content.{0,120}(verif|decrypt)|decrypt.{0,40}encrypted.content"
    r"|bound to a different|thinking.{0,80}cannot be modified|invalid .data. in .redacted_thinking"
    r"|of type 'reasoning' was provided without|item with id 'rs_\S+ not found"
)
OUTPUT_LIMIT = r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens"
MAXIMUM = (
    r"(?:at most|less than or equal to|<=|\d >|maximum value(?: for \S+)? is|max tokens >|\[\d+, ?"
    r"|between \d+ and|(?:model limit|maximum) of|max_model_len=(?:\w+=)?) ?`?(\d+)"
)
WINDOW_SIZE = r"(?:maximum context length(?: is| of)?|context limit: \d+ \+ \d+ >) (\d+)"
INPUT_SIZE = r"(\d+) (?:in the messages|of (?:text|tool|image) input|input tokens|tokens from the input|\+ \d+ >)"
AFFORDABLE = r"(?:can only afford|max_tokens limit exceeded: \d+ >) (\d+)"
FROM_A_BACKEND = r"provider returned error"
BAD_IMAGE = (
    r"(not|n't) (represent )?(a )?valid image|(invalid|unsupported|corrupt\w*) (base64 )?image|image_parse_error"
    r"|invalid_image|(could not|unable to|failed to|cannot) (process|decode|load|identify|download) (the |input )?image"
    r"|image (dimensions )?exceeds?|image does not match|image is not valid|image format is illegal"
    r"|image length and width|image: unknown format|(error|timeout) while downloading|\.image\.source"
)
PLACE_OF_A_PART = r"(?:messages|input)[.\[](\d{1,9})\]?\.(?:content|output)[.\[](\d{1,9})"
BAD_USER_ID = (
    r"""(user_id|safety_identifier|['"`]user['"`]).{0,40}"""
    r"(too long|match pattern|at most \d+ char|appears to contain)"
)
EFFORT = r"effort|think value|thinking[ _]level"
DEFAULT_EFFORT = r"""['"`]default['"`]"""  # Groq's word for reasoning that is on.
LIST_OF_VALUES = r"(?:supported|valid) (?:levels|values)|one of|should be|must be"


class Wording(NamedTuple):
    pattern: str
    settings: Json  # What it teaches.
    fact: str  # The same in words, to follow "the model".


# The first that matches is taken.
WORDINGS = (
    Wording(r"support assistant message prefill|must end with a user message", {"prefill": False}, "takes no prefill"),
    Wording(
        r"unknown variant .image_url|image input is not supported|not a multimodal model|support image input"
        r"|image_url is only supported by certain|does not support (images|vision)",
        {"images": False},
        "takes no images",
    ),
    Wording(
        r"(unknown variant|invalid content part type:|invalid value:) .?file\b", {"documents": False}, "takes no files"
    ),
    Wording(r"invalid value: 'custom'", {"custom_tools": False}, "takes no custom tools"),
    Wording(r"tool 'tool_search' is not supported", {"tool_search": False}, "cannot search tools"),
    Wording(r"thinking.type.enabled.{0,4}is not supported", {"thinking": "adaptive"}, "takes no thinking budget"),
    Wording(r"thinking.type.disabled.{0,4}is not supported", {"thinking": "always"}, "always thinks"),
    Wording(r"turn thinking off.{0,60}between_tools", {"thinking": "between_tools"}, "always thinks between tools"),
    Wording(
        r"reasoning is mandatory|only works in thinking mode",
        {"efforts": ["low", "medium", "high", "xhigh", "max"]},
        "always reasons",
    ),
    Wording(r"enable_thinking parameter is restricted to true", {"thinking": "always"}, "always thinks"),
    Wording(
        r"cannot be disabled.{0,20}low, high, or max",
        {"thinking": "always", "efforts": ["low", "high", "max"]},
        "always thinks",
    ),
    Wording(
        r"false for non-streaming calls|only support stream (mode|call)|not be support when .stream=false",
        {"needs_stream": True},
        "thinks only in a streamed request",
    ),
    Wording(r"adaptive thinking is not supported|tag 'adaptive'", {"thinking": "budget"}, "thinks only on a budget"),
    Wording(
        r"expected .thinking. or .redacted_thinking", {"thinking": "budget_or_adaptive"}, "cannot think in mid-loop"
    ),
    Wording(r"does not support thinking", {"thinking": "never", "efforts": []}, "does not reason"),
    Wording(
        r"thinking mode does not support this tool_choice|thinking may not be enabled when tool_choice"
        r"|tool_choice.{0,80}(thinking mode|incompatible with thinking)",
        {"forced_tools": "without_reasoning", "thinks_by_default": True},
        "cannot reason when a tool call is forced",
    ),
    Wording(
        r"tools with reasoning_effort are not supported",
        {"reasoning_with_tools": False, "thinks_by_default": True},
        "cannot reason with tools on this protocol",
    ),
    Wording(r".tool. and .any. are not supported", {"forced_tools": "never"}, "cannot be forced to call a tool"),
    Wording(
        r"tool call id was.{0,200}length of 9", {"call_ids": "nine_alphanumerics"}, "takes only nine-character call ids"
    ),
    Wording(r"must be 'json_schema' or 'text'", {"json_output": "schema_only"}, "writes JSON only to a schema"),
    Wording(r"invalid tool_choice type: 'object'", {"named_tool_choice": False}, "cannot be told which tool to call"),
    Wording(r"support 'developer'|unknown variant .developer", {"developer_role": False}, "has no developer role"),
    Wording(
        r"role 'system' is not supported|unexpected role 'system' after|system message must be at the beginning",
        {"late_system": False},
        "takes no later system messages",
    ),
    Wording(r"roles must alternate", {"repeated_user": False}, "takes no two user messages in a row"),
    Wording(r"role 'user' after role 'tool'", {"user_after_tool": False}, "takes no user message after a tool result"),
    Wording(
        r"reasoning_content is missing|thinking mode must be passed back",
        {"reasoning_echo": "always"},
        "needs its reasoning back",
    ),
    Wording(
        r"reasoning_content.{0,60}(unsupported|not permitted)|extra_forbidden.{0,80}reasoning_content",
        {"reasoning_echo": "never"},
        "takes no earlier reasoning",
    ),
    Wording(
        r"failed to parse grammar|json schema conversion failed|invalid json schema in format",
        {"schema_subset": "grammar"},
        "takes only schemas that make a grammar",
    ),
    Wording(
        r"cannot unmarshal bool into go struct field.{0,40}tools",
        {"boolean_schemas": False},
        "takes no `true` as a schema",
    ),
    Wording(r"array schema missing items|items: missing field", {"bare_arrays": False}, "takes no array without items"),
    Wording(r"encrypted content is not supported", {"drop_fields": ["include"]}, "takes no include"),
)
