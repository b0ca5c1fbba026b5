"""`crosswire check --probe`: tries providers through a real proxy, so by the same path as a client's requests."""

import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import click

from crosswire.addon.cli import background
from crosswire.addon.cli.launch import LOOPBACK
from crosswire.addon.config import Choice, Config
from crosswire.addon.config.loading import read_sections
from crosswire.addon.provider.destination import Provider
from crosswire.addon.routing.routes import choose, conditional_routes, with_model_names
from crosswire.addon.telemetry.transcript import one_line
from crosswire.protocol import Json, jsonio
from crosswire.translation import Exchange, Failure, new_context
from crosswire.translation.conversation import Conversation, Text, Tool, Turn
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.registry import COMMONEST, PROTOCOLS

_TIMEOUT_SECONDS = 120
_WEATHER_TOOL = Tool(
    name="get_weather",
    description="Gives the weather in a city.",
    schema={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@dataclass(frozen=True)
class _Trial:
    name: str
    prompt: str
    stream: bool = False
    tools: tuple[Tool, ...] = ()


_KEY_TRIAL = _Trial("key", "Say OK.")
_FEATURE_TRIALS = (
    _Trial("streaming", "Count from one to twenty, in words.", stream=True),
    _Trial("tool calling", "Use the tool to get the weather in Paris.", tools=(_WEATHER_TOOL,)),
)


def probe(config: Config, model: str | None) -> bool:
    """Print how each provider does, and return whether all passed."""
    choices = choices_to_try(config, model)
    if not choices:
        raise click.ClickException("Nothing was probed; name a model that goes to one of your providers.")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "routes.yaml")
        path.write_bytes(routes_file(config, choices))
        with background.proxy(path) as proxy:
            proxy.wait_until_ready()
            results = [_try_choice(proxy.port, f"probe-{number}", choice) for number, choice in enumerate(choices)]
    return all(results)


def choices_to_try(config: Config, model: str | None) -> list[Choice]:
    config = _with_typed_settings(config)
    if model:
        return _choices_for_model(config, model)
    return _one_choice_for_each_provider(config)


def routes_file(config: Config, choices: list[Choice]) -> bytes:
    """Each choice gets a route of its own, or a fallback would hide its failure."""
    routes = []
    for number, choice in enumerate(choices):
        route = {"model": f"probe-{number}", "provider": choice.provider_name, "upstream_model": choice.upstream_model}
        routes.append(route | choice.settings)
    sections = read_sections(config.path).providers
    providers = {name: section.model_dump(exclude_unset=True) for name, section in sections.items()}
    return jsonio.dumps({"providers": providers, "routes": routes, "store": "store", "offline": True})


def _with_typed_settings(config: Config) -> Config:
    """The routes' settings go into another file, so they must be in the file's form, with no variable expanded."""
    sections = iter(read_sections(config.path).routes)
    routes = []
    for route in config.routes:
        if route.implied:
            routes.append(route)
            continue
        section = next(sections)
        choices = []
        for choice, typed in zip(route.choices, (section, *section.fallback), strict=True):
            settings = typed.model_dump(include=set(typed.given_settings()), exclude_unset=True)
            choices.append(replace(choice, settings=settings))
        routes.append(replace(route, choices=tuple(choices)))
    return replace(config, routes=tuple(routes))


def _choices_for_model(config: Config, model: str) -> list[Choice]:
    """Wherever a request for this model may go, from any client and under any condition."""
    choices: list[Choice] = []
    for protocol in PROTOCOLS:
        for met in (None, *conditional_routes(config, model, protocol)):
            with suppress(Failure):
                choices += choose(config, model, protocol, met).choices
    unique: dict[tuple[str, str | None], Choice] = {}
    for choice in choices:
        if isinstance(choice.provider, Provider):
            unique.setdefault((choice.provider_name, choice.upstream_model), choice)
    return list(unique.values())


def _one_choice_for_each_provider(config: Config) -> list[Choice]:
    """The first choice of each provider that names a model in full, with no pattern's group in it."""
    by_provider: dict[str, Choice] = {}
    for route in config.routes:
        choices = route.choices
        if route.exact:
            choices = with_model_names(route, route.label)
        for choice in choices:
            if isinstance(choice.provider, Provider) and choice.upstream_model and "\\" not in choice.upstream_model:
                by_provider.setdefault(choice.provider_name, choice)
    for name in config.providers:
        if name not in by_provider:
            click.echo(f"{name}: not tried, as no route names one of its models; use `crosswire check MODEL --probe`.")
    return list(by_provider.values())


def _try_choice(port: int, model: str, choice: Choice) -> bool:
    click.echo(f"{choice.provider_name} as {choice.upstream_model}:")
    if not _run_trial(port, model, _KEY_TRIAL):
        return False
    results = [_run_trial(port, model, trial) for trial in _FEATURE_TRIALS]
    return all(results)


def _run_trial(port: int, model: str, trial: _Trial) -> bool:
    problem = _find_problem(port, model, trial)
    if problem:
        click.echo(f"  {trial.name}: FAILED: {one_line(problem)}")
        return False
    click.echo(f"  {trial.name}: ok")
    return True


def _find_problem(port: int, model: str, trial: _Trial) -> str | None:
    path = COMMONEST.base_path("") + COMMONEST.provider_path("generate", model=model, stream=trial.stream)
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=_TIMEOUT_SECONDS)) as proxy:
            proxy.request("POST", path, jsonio.dumps(_request(model, trial)), {"content-type": "application/json"})
            response = proxy.getresponse()
            body = response.read()
    except (OSError, HTTPException) as error:
        return f"no answer ({error})"

    reader = Exchange(COMMONEST.name, COMMONEST.name, _request(model, trial), new_context()).reply(stream=False)
    if response.status != 200:
        return f"{reader.read_error(body, response.status)} (status {response.status})"
    reader.feed(body)
    reader.end()
    if reader.failure:
        return str(reader.failure)
    blocks = reader.reply.blocks
    if trial.stream and sum(len(block.pieces) for block in blocks if block.kind == "text") < 2:
        return "the text did not come in pieces"
    if trial.tools and not any(block.kind == "call" for block in blocks):
        return "the model did not call the tool"
    return None


def _request(model: str, trial: _Trial) -> Json:
    conversation = Conversation(turns=[Turn("user", [Text(trial.prompt)])], tools=list(trial.tools))
    exchange = ExchangeState(COMMONEST, COMMONEST, {"model": model}, new_context())
    request: Json = {**COMMONEST.write_request(conversation, exchange), "model": model}
    if trial.stream:
        return COMMONEST.with_stream(request)
    return request
