"""The format of routes.yaml. These models check the file, give its values their types, and make the JSON Schema."""

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, TypeAliasType, get_args

from pydantic import ConfigDict, Field, GetCoreSchemaHandler, create_model
from pydantic_core import CoreSchema

from crosswire.addon.config.resolved import Content, Role
from crosswire.addon.config.section import Section, about
from crosswire.addon.config.values import (
    AnyJson,
    ByName,
    Count,
    Dollars,
    ListOf,
    Number,
    OneOf,
    ShortFor,
    Size,
    Switch,
    Text,
)
from crosswire.addon.provider.auth import NAMES as AUTH_SCHEMES
from crosswire.addon.provider.auth.logins import CLOUDS
from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.provider.profile import EFFORTS, Profile
from crosswire.protocol import Json, Protocol
from crosswire.translation import Target
from crosswire.translation.registry import PROTOCOLS

_FIELD_TYPES = {each.name: each.type for each in (*fields(Profile), *fields(Target))}


class _WordsOfField:
    """Marks a setting that takes the words which the `Profile` or `Target` field of the same name takes."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        words = _literals(_FIELD_TYPES[str(handler.field_name)])
        return OneOf(tuple(words)).__get_pydantic_core_schema__(source, handler)


def _literals(annotation: Any) -> Iterator[str]:
    """The members of each `Literal` in a type, through aliases and unions."""
    if isinstance(annotation, str):
        yield annotation
    elif isinstance(annotation, TypeAliasType):
        yield from _literals(annotation.__value__)
    else:
        for argument in get_args(annotation):
            yield from _literals(argument)


Word = Annotated[str, _WordsOfField()]
AuthScheme = Annotated[str, OneOf(AUTH_SCHEMES)]
LoginName = Annotated[str, OneOf(CLOUDS)]
Dialect = Annotated[str, OneOf(("full", "basic"))]
Effort = Annotated[str, OneOf((*EFFORTS, "default"))]
ContentName = Annotated[Content, OneOf(tuple(_literals(Content)))]
RoleName = Annotated[Role, OneOf(tuple(_literals(Role)))]
PresetName = Annotated[str, OneOf(tuple(PRESETS))]
ProtocolName = Annotated[Protocol, OneOf(PROTOCOLS)]

if TYPE_CHECKING:  # A type checker cannot follow keys that come from the registry.
    DefaultProviders = Section
else:
    DefaultProviders = create_model(
        "DefaultProviders", __base__=Section, **dict.fromkeys(PROTOCOLS, (Text | None, None))
    )


class PriceSection(Section):
    input: Dollars = Field(description="Input that is not cached.")
    output: Dollars = Field(description="Output, reasoning included.")
    cached_input: Dollars | None = about("Input that is read from a cache. The default is `input`.")
    cache_write: Dollars | None = about("Input that is written to a cache. The default is 1.25 times `input`.")


class Settings(Section):
    """What a provider, a route and a fallback may each set. Each overrides the `Profile` or `Target` field so named."""

    headers: ByName[Text] | None = about("More request headers.")
    extra_body: ByName[AnyJson] | None = about("Merged into each request, at any depth.")
    drop_fields: ListOf[Text] | None = about("Request fields to leave out, such as `user` or `reasoning.summary`.")
    price: PriceSection | None = about("US dollars for a million tokens, in place of the list price.")
    max_output_tokens: Size | None = about("A higher output limit is lowered to this.")
    context_window: Size | None = about("Model lists report it, and the output limit is fitted to it.")
    dialect: Dialect | None = about("`full` knows freeform tools, namespaces and compaction.")
    auth: AuthScheme | None = about("The header that carries the key.")
    counts_tokens: Switch | None = about("Has an endpoint that counts tokens.")
    images: Switch | None = about("Takes images.")
    documents: Switch | None = about("Takes PDFs.")
    custom_tools: Switch | None = about("With the full dialect: takes freeform tools.")
    tool_search: Switch | None = about("With the full dialect: takes tool search.")
    web_search: Switch | None = about("Has hosted web search.")
    prefill: Switch | None = about("Can continue a final assistant message.")
    prompt_caching: Switch | None = about("Takes cache breakpoints or `prompt_cache_key`.")
    efforts: ListOf[Effort] | None = about("The nearest of these efforts is sent; `[]` for none.")
    thinks_by_default: Switch | None = about("Reasons when the request does not say.")
    sampling: Word | None = about("When it takes `temperature`, `top_p` and `top_k`.")
    forced_tools: Word | None = about("When a tool call can be forced.")
    named_tool_choice: Switch | None = about("`tool_choice` can name a tool.")
    late_system: Switch | None = about("Takes system messages in mid-conversation.")
    unicode_patterns: Switch | None = about("Takes `\\p{...}` in a schema's `pattern`.")
    schema_subset: Word | None = about("The JSON Schema that it takes.")
    thinking: Word | None = about("Messages: the `thinking` it takes.")
    limit_field: Word | None = about("Chat: the output limit's name.")
    reasoning_switch: Word | None = about("Chat: what turns reasoning on and off.")
    reasoning_echo: Word | None = about("Chat: when earlier reasoning is sent back.")
    reasoning_with_tools: Switch | None = about("Chat: can reason in a request that has tools.")
    json_output: Word | None = about("The kinds of JSON output that it can be asked for.")
    call_ids: Word | None = about("Chat: the form of tool call ids.")
    max_stop_sequences: Count | None = about("Chat: how many stop sequences it takes.")
    developer_role: Switch | None = about("Chat: knows the `developer` role.")
    user_after_tool: Switch | None = about("Chat: a user message may follow a tool result.")
    repeated_user: Switch | None = about("Chat: a user message may follow another.")
    think_tags: Switch | None = about("Chat: its reasoning may come in the text, between <think> tags.")
    rewrite_replies: Switch | None = about("Replies are rebuilt even for a client of the same protocol.")
    repair_tool_calls: Switch | None = about("Tool calls that are nearly right are repaired.")

    def given_settings(self) -> Json:
        return {name: getattr(self, name) for name in Settings.model_fields if name in self.model_fields_set}


class TimeoutsSection(Section):
    connect: Number | None = about("Seconds to connect.")
    first_byte: Number | None = about("Seconds until the reply's first event; pings and comments do not count.")
    idle: Number | None = about("Seconds of silence within a reply.")
    content: Number | None = about("Seconds for which a reply may bring no text, reasoning or tool arguments.")
    tool_call: Number | None = about("Seconds for which a tool call's arguments may stall.")


class ProviderSection(Settings):
    preset: PresetName | None = about("Supplies the protocol, address, key variable and settings.")
    protocol: ProtocolName | None = about("What the provider speaks.")
    base_url: Text | None = about("The provider's address.")
    api_key: ListOf[Text] | None = about("One key or several, usually as ${VARIABLE}.")
    api_key_command: ListOf[Text] | None = about("A program that prints a token, and its arguments. No shell is used.")
    login: LoginName | None = about("Get tokens from this cloud's own credentials.")
    login_scope: Text | None = about("Google and Azure: the scope that a token is asked for.")
    region: Text | None = about("Bedrock's region, or Vertex's location.")
    project: Text | None = about("Vertex: the project's id.")
    daily_budget: Dollars | None = about("US dollars a day. Once they are spent, fallbacks answer.")
    timeouts: TimeoutsSection | None = about("How long to wait for the provider.")


class ChoiceSection(Settings):
    provider: Text = Field(description="One of `providers`, a preset, `original` or `demo`.")
    upstream_model: Text | None = about("The provider's name for the model; \\1 is the pattern's first group.")


class WhenSection(Section):
    min_input_tokens: Size | None = about("The prompt has at least this many tokens.")
    has: ListOf[ContentName] = about("The request has each of these.", default=[])
    role: ListOf[RoleName] = about("The request is for one of these.", default=[])


class RouteSection(ChoiceSection):
    model: Text | None = about("An exact name, or a glob with * and ?.")
    model_regex: Text | None = about("A regular expression for the whole name.")
    request_protocol: ProtocolName | None = about("Take only clients of this protocol.")
    when: WhenSection | None = about("Take only requests that meet all these conditions.")
    fallback: ListOf[ChoiceSection] = about("Tried in order when the provider fails.", default=[])


class AccessKeySection(Section):
    key: Text = Field(description="The key, usually as ${VARIABLE}.")
    name: Text | None = about("What reports and errors call it.")
    daily_budget: Dollars | None = about("US dollars a day, for the requests that present it.")


AccessKey = Annotated[AccessKeySection, ShortFor(("key",))]


class FileSection(Section):
    model_config = ConfigDict(title="Crosswire routes.yaml")

    providers: ByName[ProviderSection] = about("By a name that you choose.", default={})
    routes: ListOf[RouteSection] = about("The first match wins.", default=[])
    presets: Switch = about("The model PRESET/MODEL goes to that preset, with no route.", default=False)
    default_model: Text | None = about("The model that takes the clients' own names: claude-*, gpt-N* and gemini-*.")
    fast_model: Text | None = about("The model that takes the small ones among those, such as claude-haiku-*.")
    default_provider: Annotated[DefaultProviders, ShortFor(PROTOCOLS)] | None = about(
        "For models with no route: one name, or one for each request protocol."
    )
    intercept: ListOf[Text] = about("More hosts to decrypt.", default=[])
    offline: Switch = about("Contact nothing but the providers.", default=False)
    daily_budget: Dollars | None = about("US dollars a day, for all requests together.")
    access_keys: ListOf[AccessKey] = about("Keys that let other machines connect.", default=[])
    allowed_origins: ListOf[Text] = about("Web pages and desktop apps that may use Crosswire.", default=[])
    store: Text | None = about("A SQLite file, or a redis:// or rediss:// URL.")
    store_days: Number = about("How long stored responses are kept.", default=30)
    store_megabytes: Number = about("The most that the store holds, in MiB.", default=1024)
    prefix_cache_megabytes: Count = about("The most memory for conversations' starts, in MiB.", default=64)


def json_schema() -> Json:
    schema = FileSection.model_json_schema()
    # A new file has `providers:` and `routes:` with only comments under them.
    schema["properties"]["providers"]["type"] = ["object", "null"]
    schema["properties"]["routes"]["anyOf"].append({"type": "null"})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
