"""The commands and their options."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, get_args

import click

from crosswire.addon.cli import checking, child, clients, environment, launch, probing, translating, trust, usage_report
from crosswire.addon.config import PLACEHOLDER_KEY, ConfigError, json_schema, load_config
from crosswire.addon.config.routes_file import SHIPPED
from crosswire.addon.telemetry.usage import Grouping
from crosswire.protocol import PROTOCOLS, Protocol, WireError, jsonio
from crosswire.translation import Failure

_PROTOCOL = click.Choice(PROTOCOLS, case_sensitive=False)
_PORT = click.IntRange(0, 65535)
_FILE = click.Path(dir_okay=False, path_type=Path)


def _users_routes() -> Path:
    folder = Path(click.get_app_dir("crosswire"))
    # An empty or relative XDG_CONFIG_HOME would lead into the working folder.
    return (folder if folder.is_absolute() else Path.home() / ".config" / "crosswire") / "routes.yaml"


def _choose_routes(given: Path | None) -> Path:
    """Never the working folder's unasked: a cloned repository must not redirect keys."""
    if given:
        return given.expanduser().absolute()
    return _users_routes() if os.path.lexists(_users_routes()) else SHIPPED


_routes_option = click.option(
    "--routes",
    type=_FILE,
    callback=lambda _context, _option, given: _choose_routes(given),
    help="The routes file. The default is the one that `init` writes, or else the shipped one.",
)
_port_option = click.option("--port", "-p", type=_PORT, default=8080, show_default=True, help="The proxy's port.")


def main() -> None:
    """Whatever the user can put right is said in one line."""
    try:
        sys.exit(crosswire(prog_name="crosswire", standalone_mode=False))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "crosswire"
        message = " ".join(error.format_message().split())
        advised = message if "?" in message else f"{message.rstrip('.')}; see `{command} --help`."
        click.echo(f"crosswire: {advised}", err=True)
        sys.exit(error.exit_code)
    except (click.ClickException, ConfigError, Failure, WireError, OSError) as error:
        click.echo(f"crosswire: {error}", err=True)
        sys.exit(1)
    except click.Abort:
        sys.exit(130)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crosswire", message="%(prog)s %(version)s")
@click.pass_context
def crosswire(context: click.Context) -> None:
    """Lets a client of one LLM API use a provider of another.

    Try it with no key: crosswire run -- claude --model demo
    """
    if not context.invoked_subcommand:
        click.echo(context.get_help())
    # A shell that has run `crosswire env` holds placeholders, which are nobody's keys.
    for name in [name for name, value in os.environ.items() if value == PLACEHOLDER_KEY]:
        del os.environ[name]


@crosswire.command(context_settings={"allow_interspersed_args": False})
@_routes_option
@click.argument("command", nargs=-1, required=True)
def run(routes: Path, command: Sequence[str]) -> int:
    """Run COMMAND behind a proxy of its own."""
    return child.run(load_config(routes), command)


@crosswire.command()
@_routes_option
@click.option("--host", default=launch.LOOPBACK, show_default=True, help="Other machines also need `access_keys`.")
@_port_option
@click.option("--web", is_flag=True, help="Show each exchange in mitmweb.")
@click.option("--web-port", type=_PORT, default=8081, show_default=True, help="mitmweb's port.")
@click.argument("mitmproxy_options", nargs=-1)
def serve(routes: Path, host: str, port: int, web: bool, web_port: int, mitmproxy_options: Sequence[str]) -> None:
    """Run the proxy until Ctrl-C. Options after -- go to mitmproxy."""
    load_config(routes)
    launch.serve(routes, host, port, web_port if web else None, mitmproxy_options)


@crosswire.command()
@_routes_option
@_port_option
@click.option("--shell", type=click.Choice(list(environment.SHELLS), case_sensitive=False), help="Default: by $SHELL.")
@click.option("--model", default="", help="The model for Claude Code, which is also told its context window.")
def env(routes: Path, port: int, shell: str | None, model: str) -> None:
    """Print the variables that point a shell at `crosswire serve`.

    \b
    sh:          eval "$(crosswire env)"
    fish:        crosswire env --shell fish | source
    PowerShell:  crosswire env --shell powershell | Out-String | Invoke-Expression
    """
    config = load_config(routes)
    variables = environment.proxy_variables(config, port, os.environ) | trust.variables(os.environ)
    variables |= clients.placeholders(config, os.environ)
    variables |= clients.claude_variables(config, clients.claude_model(model, os.environ), os.environ)
    variables |= {"ANTHROPIC_MODEL": model} if model else {}
    click.echo(environment.script(variables, shell or environment.usual_shell(os.environ)))


@crosswire.command()
@click.option("--routes", type=_FILE, help="Where to write it. The default is in your config folder.")
@click.option("--force", is_flag=True, help="Replace a file that is there.")
def init(routes: Path | None, force: bool) -> None:
    """Write a commented routes file, and its JSON Schema for editors."""
    path = routes.expanduser().absolute() if routes else _users_routes()
    schema = path.with_name("routes.schema.json")
    text = f"# yaml-language-server: $schema={schema.name}\n".encode() + SHIPPED.read_bytes()
    if path.exists() and not force:
        raise click.ClickException(f"{path} is already there; edit it, or add --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)  # Keys may be pasted into it.
    path.write_bytes(text)
    schema.write_bytes(jsonio.dumps(json_schema()))
    click.echo(f"Wrote {path} and {schema.name}. Edit the routes, then run `crosswire check`.")


@crosswire.command()
@_routes_option
@click.argument("model", required=False)
@click.option("--probe", is_flag=True, help="Try each provider's key, streaming and tool calling: 3 small requests.")
def check(routes: Path, model: str | None, probe: bool) -> int:
    """Validate the routes, and show where MODEL would go and why."""
    config = load_config(routes)
    click.echo(f"{routes} is valid.")
    if not model:
        checking.outline(config)
    elif not checking.explain(config, model):
        return 1
    return 1 if probe and not probing.probe(config, model) else 0


@crosswire.command()
@click.option("--from", "source", type=_PROTOCOL, required=True, help="The protocol that FILE is in.")
@click.option("--to", "target", type=_PROTOCOL, required=True, help="The protocol to write.")
@click.option("--request", type=click.File("rb"), help="For a reply: the client's request, whose tools it may call.")
@click.argument("file", type=click.File("rb"), default="-")
def translate(source: Protocol, target: Protocol, request: BinaryIO | None, file: BinaryIO) -> None:
    """Translate a request, reply or SSE stream, offline. Losses go to stderr."""
    translating.translate(source, target, file, request)


@crosswire.command()
@_routes_option
@click.option("--days", type=click.IntRange(1), help="Only the last so many days, today included.")
@click.option("--by", type=click.Choice(get_args(Grouping.__value__), case_sensitive=False), multiple=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
def usage(routes: Path, days: int | None, by: Sequence[Grouping], as_json: bool) -> None:
    """Show tokens, cache hits and cost by day, model and provider."""
    usage_report.show(load_config(routes), days, list(dict.fromkeys(by or get_args(Grouping.__value__))), as_json)
