"""Reads the cause out of a provider's rejection, and says what it teaches."""

import math
import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from crosswire.addon.provider import window, wordings
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.profile import EFFORTS, Profile
from crosswire.protocol import Json, jsonio
from crosswire.translation.editable import Paths
from crosswire.translation.editor import ImageOrDocument
from crosswire.translation.failure import OVERFLOW, Failure
from crosswire.translation.losses import Losses

_MAX_MESSAGE_LENGTH = 2000  # Bounds the time that the patterns take.
_MIN_OUTPUT_LIMIT = 16
_MIN_AFFORDABLE_LIMIT = 1024  # With less, the reply would be cut short, and a fallback is of more use.
_MEDIA_SETTINGS: dict[str, ImageOrDocument] = {"images": "image", "documents": "document"}
# A request with a part in the wrong shape or place is rejected in the words that teach these.
_SETTINGS_ABOUT_PARTS = {*_MEDIA_SETTINGS, "custom_tools", "tool_search", "reasoning_echo"}
_SETTINGS_THAT_REMOVE_CONTENT = {*_MEDIA_SETTINGS, "prefill", "reasoning_echo", "drop_fields"}
_REASONING_SETTINGS = ("efforts", "thinking", "reasoning_switch")


class Lifetime(Enum):
    """How long a lesson is remembered, in seconds."""

    THIS_REQUEST = 0  # The rejection may be about this request, and not about the model.
    MINUTES = 600  # The lesson removes content, so the model is soon asked again.
    HOUR = 3600  # A local server may put another model behind the same name.
    UNTIL_RELOAD = math.inf  # For rejected signatures and images, which touch only their own conversation.


class Lesson(NamedTuple):
    settings: Json  # Of `Profile`.
    reason: str
    lifetime: Lifetime = Lifetime.HOUR
    # Settings, besides those that it changes, by which a user says that the lesson is wrong.
    yields_to: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        """A later lesson on the same subject replaces this one."""
        listed = (*self.settings.get("drop_fields", ()), *self.settings.get("rejected_efforts", ()))
        return " ".join((*self.settings, *listed))

    def contradicts_user(self, profile: Profile) -> bool:
        for path in self.settings.get("drop_fields", ()):
            if Paths[str]().get(profile.extra_body, tuple(path.split("."))) is not None:
                return True
        for name in profile.explicit.intersection(self.settings) - {"drop_fields"}:
            if profile.adjusted({name: self.settings[name]}) != profile:
                return True
        return not profile.explicit.isdisjoint(self.yields_to)


def rejected_image(digest: int) -> Lesson:
    return Lesson({"rejected_images": [digest]}, "the provider rejected an earlier image", Lifetime.UNTIL_RELOAD)


class Rejection:
    """A provider's error, beside the request that it answers and the profile that the request was prepared with."""

    def __init__(self, failure: Failure, sent: bytes, destination: Destination, profile: Profile) -> None:
        self._message = f"`{failure.param or ''}` {failure.code or ''}: {failure.message[:_MAX_MESSAGE_LENGTH]}".lower()
        self._is_overflow = failure.code == OVERFLOW
        self._is_about_credit = failure.status == 402
        self._sent = sent
        self._request = destination.wire.editor(jsonio.loads(sent), Losses())
        self._destination = destination
        self._profile = profile

    def lessons(self) -> Iterator[Lesson]:
        """Yield the likeliest first."""
        if self._says(wordings.STALE_REASONING):
            yield self._stale_reasoning()
        elif self._destination.kind != "configured":
            return  # A client knows its own vendor, and only reasoning from elsewhere is our doing.
        elif self._is_about_credit or self._says(wordings.AFFORDABLE):
            yield from self._affordable_output()
        elif self._says(wordings.WINDOW_SIZE):
            yield from map(self._as_limit, self._window())
        elif not self._is_overflow:
            yield from self._settings()

    def _says(self, pattern: str) -> bool:
        return re.search(pattern, self._message) is not None

    def _numbers(self, pattern: str) -> list[int]:
        return [int(digits) for digits in re.findall(pattern, self._message)]

    def _stale_reasoning(self) -> Lesson:
        digests = [hash(signature) for signature in self._request.reasoning_signatures()]
        reason = "the provider rejected earlier reasoning, which is now left out"
        return Lesson({"stale_reasoning": digests}, reason, Lifetime.UNTIL_RELOAD)

    def _is_from_one_backend(self) -> bool:
        return self._profile.many_backends or self._says(wordings.FROM_A_BACKEND)

    def _as_limit(self, lesson: Lesson) -> Lesson:
        """A router may send the next request to a backend with other limits."""
        if self._is_from_one_backend():
            return lesson._replace(lifetime=Lifetime.THIS_REQUEST)
        return lesson

    def _affordable_output(self) -> Iterator[Lesson]:
        limit = self._request.output_limit or math.inf
        for tokens in self._numbers(wordings.AFFORDABLE):
            if max(_MIN_OUTPUT_LIMIT, min(_MIN_AFFORDABLE_LIMIT, limit / 2)) <= tokens < limit:
                reason = f"the account's credit covers only {tokens} tokens of output"
                yield Lesson({"affordable_output": tokens}, reason, Lifetime.THIS_REQUEST)

    def _images(self) -> Iterator[Lesson]:
        """Few providers say which image they mean. The latest is the likeliest, as the others got through before."""
        images = self._request.images()
        place = re.search(wordings.PLACE_OF_A_PART, self._message)
        if place and not self._is_from_one_backend():  # A backend counts the parts of another request.
            named = [image for image in images if image.place == (int(place[1]), int(place[2]))]
            if len(named) == 1 and not named[0].is_new:
                yield rejected_image(named[0].digest)
                return
            images = named or images
        earlier = [image.digest for image in images if not image.is_new]
        tried = self._profile.suspect_images
        untried = [digest for digest in earlier if digest not in tried]
        if untried:
            reason = "the provider rejected an image, so the request was tried without an earlier one"
            yield Lesson({"suspect_images": [*tried, untried[-1]]}, reason, Lifetime.THIS_REQUEST)
        if earlier and tried:
            reason = "the provider rejected an image and did not say which, so all earlier ones were left out"
            yield Lesson({"rejected_images": [*earlier, *tried], "suspect_images": []}, reason, Lifetime.THIS_REQUEST)

    def _window(self) -> Iterator[Lesson]:
        profile = self._profile
        size = self._numbers(wordings.WINDOW_SIZE)[0]
        input_size = sum(self._numbers(wordings.INPUT_SIZE))
        limit = self._request.output_limit
        if not input_size or not limit:
            return
        estimated = window.InputSize(self._destination.wire, self._request.body, self._sent, profile)
        settings: Json = {}
        lifetime = Lifetime.HOUR
        if "context_window" not in profile.explicit:
            settings["context_window"] = min(size, profile.context_window or size)
        # Twice what the estimate missed: the conversation will grow, and vLLM stops counting at one token too many.
        margin = 2 * (input_size - estimated.tokens)
        if margin > profile.window_margin:
            settings["window_margin"] = margin
            lifetime = Lifetime.MINUTES  # It says as much about this conversation as about the model.
        lowered = window.lowered(limit, estimated, profile.adjusted(settings))
        if lowered < limit and input_size + lowered <= size:
            yield Lesson(settings, f"the context window had no room for an output limit of {limit}", lifetime)

    def _settings(self) -> Iterator[Lesson]:
        for wording in wordings.WORDINGS:
            match = re.search(wording.pattern, self._message)
            if match:
                yield from self._known_wording(wording, match[0])
                return
        if self._says(wordings.BAD_IMAGE):
            yield from self._images()
            return
        if self._says(wordings.BAD_USER_ID) and self._request.user_ids():
            yield Lesson({"rejected_user_ids": True}, "the provider rejected the user's id", Lifetime.THIS_REQUEST)
        if self._says(wordings.OUTPUT_LIMIT):
            yield from map(self._as_limit, self._maximum_output())
        effort = self._request.sent_effort
        if effort and (self._says(wordings.EFFORT) or f"value: '{effort}'" in self._message):
            yield from self._efforts(effort)
        elif self._says(wordings.UNSUPPORTED):
            yield from self._limit_name()
            yield from self._hints()
            yield from self._reasoning_objects()

    def _known_wording(self, wording: wordings.Wording, words: str) -> Iterator[Lesson]:
        for setting, kind in _MEDIA_SETTINGS.items():
            if setting in wording.settings and not self._request.has_media(kind):
                return  # The client sent a part in another protocol's shape, and must hear so.
        is_about_parts = not _SETTINGS_ABOUT_PARTS.isdisjoint(wording.settings)
        quotes_the_request = words.encode() in self._sent.lower()
        lifetime = Lifetime.HOUR
        if quotes_the_request or (is_about_parts and self._request.has_misplaced_content()):
            lifetime = Lifetime.THIS_REQUEST
        elif not _SETTINGS_THAT_REMOVE_CONTENT.isdisjoint(wording.settings):
            lifetime = Lifetime.MINUTES
        yield Lesson(wording.settings, f"the model {wording.fact}", lifetime)

    def _maximum_output(self) -> Iterator[Lesson]:
        limit = self._request.output_limit or 0
        for maximum in self._numbers(wordings.MAXIMUM):
            if _MIN_OUTPUT_LIMIT <= maximum < limit:
                yield Lesson({"max_output_tokens": maximum}, f"the model writes at most {maximum} tokens")

    def _efforts(self, effort: object) -> Iterator[Lesson]:
        if effort not in EFFORTS:
            # No model need know this one, so its rejection says nothing of the usual levels.
            if self._says(wordings.UNSUPPORTED):
                yield Lesson({"efforts": []}, "the model does not take this effort", Lifetime.THIS_REQUEST)
            return
        listed = " ".join(re.split(wordings.LIST_OF_VALUES, self._message)[1:])
        levels = [level for level in EFFORTS if level != effort and re.search(rf"\b{level}\b", listed)]
        if levels and re.search(wordings.DEFAULT_EFFORT, listed):
            levels.append("default")
        if levels:
            yield Lesson({"efforts": levels}, f"the model takes only the efforts {', '.join(levels)}")
        elif not self._says(wordings.UNSUPPORTED):
            return
        elif self._says(rf"\b{effort}\b"):
            yield Lesson({"rejected_efforts": [effort]}, f"the model has no effort {effort}", yields_to=("efforts",))
        else:
            yield Lesson({"efforts": []}, "the model takes no effort")

    def _limit_name(self) -> Iterator[Lesson]:
        for name, other_name in self._request.other_limit_names().items():
            if self._says(rf"\b{name}\b"):
                yield Lesson({"limit_field": other_name}, f"the model calls its output limit {other_name}")

    def _hints(self) -> Iterator[Lesson]:
        hints = {path: value for path, value in self._request.hints().items() if self._names(path)}
        if self._says(wordings.ABOUT_A_ROLE):
            hints.pop("user", None)  # The word is then a role, and not a field.
        if self._says(wordings.CLASHING_FIELDS):
            hints = dict(list(hints.items())[1:])  # One of them may stay.
        if not hints:
            return
        yields_to: tuple[str, ...] = ()
        if not hints.keys().isdisjoint(self._request.sampling_controls()):
            yields_to += ("sampling",)
        if any("cache" in path for path in hints):
            yields_to += ("prompt_caching",)
        if any("thinking" in path or "template" in path for path in hints):
            yields_to += ("reasoning_switch",)
        yield self._drop(hints, yields_to)

    def _reasoning_objects(self) -> Iterator[Lesson]:
        for name, value in self._request.reasoning_objects().items():
            if self._says(rf"""(['"`]|: ){name}(['"`]|$)|(^|\s){name}: extra"""):
                yield self._drop({name: value}, _REASONING_SETTINGS)

    def _names(self, path: str) -> bool:
        """A hint's name is often a plain word, so it counts only in quotes, in a path or as the subject."""
        name = path.rpartition(".")[2].replace("_", "_?")  # xAI writes presencePenalty.
        return self._says(rf"""(['"`.]|: |invalid |parameter |argument ){name}(['"`:,]|\.?$| is| does)""")

    def _drop(self, fields: Json, yields_to: tuple[str, ...]) -> Lesson:
        lifetime = Lifetime.HOUR
        if any(self._blames_the_value(value) for value in fields.values()):
            lifetime = Lifetime.THIS_REQUEST
        return Lesson({"drop_fields": list(fields)}, f"the model takes no {', '.join(fields)}", lifetime, yields_to)

    def _blames_the_value(self, value: object) -> bool:
        """Return whether another request might have the same field accepted."""
        if self._says(wordings.NO_VALUE_WOULD_DO):
            return False
        if self._says(wordings.BAD_VALUE) or self._says(wordings.CLASHING_FIELDS):
            return True
        complaint = re.sub(wordings.QUOTED_INPUT, "", self._message)
        quoted = set(re.findall(r"""(?<=['"`.])[\w.-]+""", complaint))
        return any(word.lower() in quoted for word in _words_in(value))


def _words_in(value: object) -> Iterator[str]:
    """Yield the value's strings and keys, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _words_in(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _words_in(item)
