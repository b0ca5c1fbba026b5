"""The part of a provider's entry that is about a cloud: its address, its APIs, and where its tokens come from.

A preset describes its cloud under `cloud`:

    login        The login that is used at the preset's own hosts when there is no key.
    variables    For each `{name}` in an address or a path, the variables that may hold it. The first that is set does.
    defaults     For those that need not be set.
    addresses    Each has a `url`. The first counts whose `region`, a regular expression, fits, and whose names are set.
    host_region  A regular expression that finds the region in the host of a `base_url`.
    apis         Each has a `protocol`, a `path`, and the `models` that it serves. The first that fits a model counts.
"""

import os
import re
from dataclasses import replace
from urllib.parse import urlsplit

from crosswire.addon.config.models import ProviderSection
from crosswire.addon.config.variables import Variables
from crosswire.addon.provider.auth import logins
from crosswire.addon.provider.destination import Api, Provider, TokenSource
from crosswire.addon.provider.presets import PRESETS
from crosswire.protocol import Json

# These become a part of a host or a path, so nothing in them may lead elsewhere.
_NAME_FORMS = {
    "region": re.compile(r"[a-z][a-z\d-]*"),
    "resource": re.compile(r"[a-z\d][a-z\d-]*"),
    "project": re.compile(r"[a-z\d][a-z\d.:-]*"),
}


def with_address(section: ProviderSection, variables: Variables) -> ProviderSection:
    """The entry with its cloud's `base_url`, if it has none. That may hold a variable which is not set."""
    preset = PRESETS.get(section.preset or "")
    if section.base_url or preset is None or not preset.cloud:
        return section
    names = _names(preset.cloud, section, variables)
    urls = []
    for address in preset.cloud["addresses"]:
        if re.search(address.get("region", ""), names.get("region", "")):
            urls.append(address["url"].format_map(names))
    usable = [url for url in urls if not variables.first_unset(url)]
    if usable:
        return section.model_copy(update={"base_url": usable[0]})
    if "region" in names:
        return section.model_copy(update={"base_url": urls[-1]})
    raise section.error(
        "preset", f"the preset `{preset.name}` has no address; add `base_url`, or set {variables.first_unset(urls[0])}"
    )


def complete(provider: Provider, section: ProviderSection, variables: Variables) -> Provider:
    """The provider with its APIs and the source of its tokens."""
    cloud: Json = {}
    if provider.preset:
        cloud = provider.preset.cloud
    names = _names(cloud, section, variables)
    login = _login(provider, section)
    for key in ("region", "project"):
        is_for_login = key == "region" and login == "aws"
        if getattr(section, key) and key not in cloud.get("variables", ()) and not is_for_login:
            raise section.error(key, f"this provider has no use for `{key}`; is its `preset` right?")
    if login:
        provider = _with_login(provider, login, names, section, variables)
    # An address with a path is that of one API, as at any other provider.
    if "apis" in cloud and provider.base_url and not urlsplit(provider.base_url).path:
        provider = _with_apis(provider, cloud["apis"], names, section, variables)
    return provider


def _names(cloud: Json, section: ProviderSection, variables: Variables) -> dict[str, str]:
    """The region, the project and the like. One that is not set stays a ${VARIABLE}, for the error to name."""
    texts = {}
    for name, candidates in cloud.get("variables", {}).items():
        written = ["${" + candidate + "}" for candidate in candidates]
        fallback = cloud.get("defaults", {}).get(name, written[0])
        texts[name] = next((text for text in written if not variables.first_unset(text)), fallback)
    if "host_region" in cloud and section.base_url and not variables.first_unset(section.base_url):
        in_host = re.search(cloud["host_region"], variables.expand(section.base_url, "base_url").lower())
        if in_host:
            texts["region"] = in_host[1]
    for name in ("region", "project"):
        if getattr(section, name):
            texts[name] = getattr(section, name)
    return {name: _checked(name, text, section, variables) for name, text in texts.items()}


def _checked(name: str, text: str, section: ProviderSection, variables: Variables) -> str:
    if name not in _NAME_FORMS or variables.first_unset(text):
        return text
    with section.blaming(name):
        value = variables.expand(text, name).lower()
        if not _NAME_FORMS[name].fullmatch(value):
            raise ValueError(f"`{text}` is not the id of a {name}, which has only letters, digits and hyphens")
    return value


def _login(provider: Provider, section: ProviderSection) -> str | None:
    given = [key for key in ("api_key", "api_key_command", "login") if getattr(section, key) is not None]
    if len(given) > 1:
        raise section.error(given[1], f"a provider takes either `{given[0]}` or `{given[1]}`")
    if section.api_key_command is not None:
        return logins.COMMAND
    if given or provider.api_keys:
        return section.login
    # Like a vendor's key variable, the machine's login is never offered to a gateway that borrows the preset.
    preset = provider.preset
    if preset and preset.serves(provider.base_url) and provider.base_url.startswith("https:"):
        return preset.cloud.get("login")
    return None


def _with_login(
    provider: Provider, login: str, names: dict[str, str], section: ProviderSection, variables: Variables
) -> Provider:
    needed = [section.base_url or "", *(section.headers or {}).values(), *(section.api_key_command or ())]
    source = TokenSource(login, scope=section.login_scope or "")
    if login == logins.COMMAND:
        source = replace(source, command=_command(section, variables))
    elif login == "aws":  # Its keys are signed for one region.
        if "region" not in names:
            raise section.error("login", "`login: aws` needs `region`")
        source = replace(source, region=names["region"])
        needed.append(source.region)
    return replace(provider, api_keys=(), token_source=source, missing_variable=variables.first_unset(*needed))


def _command(section: ProviderSection, variables: Variables) -> tuple[str, ...]:
    words = section.api_key_command or []
    is_shell_line = len(words) == 1 and " " in words[0] and not os.path.isfile(os.path.expanduser(words[0]))
    with section.blaming("api_key_command"):
        if not words or is_shell_line:
            raise ValueError("`api_key_command` is a list of a program and its arguments, such as [pass, show, llm]")
        return tuple(variables.expand(word, "api_key_command") for word in words)


def _with_apis(
    provider: Provider, rows: list[Json], names: dict[str, str], section: ProviderSection, variables: Variables
) -> Provider:
    rows = [row for row in rows if section.protocol in (None, row["protocol"])]
    if not rows:
        raise section.error("protocol", f"this cloud has no API for {section.protocol}; remove `protocol`")
    url = urlsplit(provider.base_url)
    paths = [row["path"].format_map(names) for row in rows]
    apis = tuple(
        Api(row.get("models", ""), row["protocol"], url._replace(path=path).geturl())
        for row, path in zip(rows, paths, strict=True)
    )
    last = apis[-1]  # It takes the models that no other does.
    missing = provider.missing_variable or variables.first_unset(*paths)
    return replace(provider, protocol=last.protocol, base_url=last.base_url, apis=apis, missing_variable=missing)
