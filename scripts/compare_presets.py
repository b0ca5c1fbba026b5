"""Prints where the presets disagree with LiteLLM's public table of models. A difference is a lead, and no proof.

python scripts/compare_presets.py [PATH_OR_URL]
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.provider.profile import Profile, build_profile
from crosswire.protocol import Json

PUBLIC_TABLE = "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
# Where LiteLLM's name for a provider is not the preset's.
PRESET_NAMES = {
    "dashscope": "qwen",
    "fireworks_ai": "fireworks",
    "moonshot": "kimi",
    "nvidia_nim": "nvidia",
    "together_ai": "together",
    "vercel_ai_gateway": "vercel",
    "zai": "glm",
}
TOLERANCE = 0.025  # Vendors write 128K for both 128,000 and 131,072.


class Difference(NamedTuple):
    setting: str
    ours: object
    theirs: object


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", nargs="?", default=PUBLIC_TABLE, help="a file or a URL; by default, the one on GitHub")
    source = parser.parse_args().table
    try:
        table = read_table(source)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {source}: {error}")
    compared = 0
    found = 0
    for label, profile, entry in models(table):
        compared += 1
        for difference in differences(profile, entry):
            found += 1
            print(f"{label}: {difference.setting} is {difference.ours} here and {difference.theirs} in LiteLLM")
    print(f"{found} differences in {compared} models")


def read_table(source: str) -> Json:
    if source.startswith(("https://", "http://")):
        with urlopen(source, timeout=30) as reply:
            table = json.load(reply)
    else:
        table = json.loads(Path(source).read_bytes())
    if not isinstance(table, dict):
        raise ValueError("it is not a JSON object")
    return table


def models(table: Json) -> Iterator[tuple[str, Profile, Json]]:
    """Yield each text model whose provider has a preset."""
    for key, entry in sorted(table.items()):
        if not isinstance(entry, dict) or entry.get("mode") not in ("chat", "responses"):
            continue
        provider = entry.get("litellm_provider", "")
        preset = PRESETS.get(PRESET_NAMES.get(provider, provider))
        if preset is None or not preset.urls:
            continue
        model = key.removeprefix(f"{provider}/")
        protocol, base_url = next(iter(preset.urls.items()))
        yield f"{preset.name} {model}", build_profile(preset, protocol, base_url, model), entry


def differences(profile: Profile, entry: Json) -> Iterator[Difference]:
    """Only what both sides state is compared: a preset leaves an unknown limit to be learned."""
    limits = [
        Difference("max_output_tokens", profile.max_output_tokens, entry.get("max_output_tokens")),
        Difference(
            "the input limit", profile.max_input_tokens or profile.context_window, entry.get("max_input_tokens")
        ),
    ]
    for limit in limits:
        if are_apart(limit.ours, limit.theirs):
            yield limit
    if entry.get("supports_vision") not in (None, profile.target.images):
        yield Difference("images", profile.target.images, entry["supports_vision"])
    levels = entry.get("reasoning_effort_levels")
    if levels and profile.efforts and set(levels) != set(profile.efforts):
        yield Difference("efforts", list(profile.efforts), levels)
    for level in profile.efforts or ():
        if entry.get(f"supports_{level}_reasoning_effort") is False:
            yield Difference(f"the effort {level}", True, False)


def are_apart(ours: object, theirs: object) -> bool:
    return isinstance(ours, int) and isinstance(theirs, int) and abs(ours - theirs) > TOLERANCE * ours


if __name__ == "__main__":
    main()
