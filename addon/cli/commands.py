"""The commands and their options."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, get_args

import click

from crosswire.addon.cli import (
    base_urls,
    checking,
    child,
    claude_code,
    clients,
    environment,
    launch,
    models,
    probing,
    translating,
    trust,
    usage_report,
    use,
)
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.options import FILE, routes_option, users_routes
from crosswire.addon.cli.output import tell
from crosswire.addon.config import ConfigError, json_schema, load_config
from crosswire.addon.config.routes_file import SHIPPED
from crosswire.addon.gateway.unpriced import budget_gaps
from crosswire.addon.telemetry.totals import Grouping
from crosswire.protocol import Json, Protocol, WireError, jsonio
from crosswire.translation import Failure
from crosswire.translation.registry import CLAUDE_CODE, PROTOCOLS

_PROTOCOL = click.Choice(PROTOCOLS, case_sensitive=False)
_GROUPINGS: tuple[Grouping, ...] = get_args(Grouping.__value__)
_PORT = click.IntRange(0, 65535)
_port_option = click.option("--port", "-p", type=_PORT, default=8080, show_default=True, help="The proxy's port.")


def main() -> None:
    """Run the command. An error that the user can fix gets one line, and no traceback."""
    try:
        sys.exit(crosswire(prog_name="crosswire", standalone_mode=False))
    except click.UsageError as error:
        tell(_usage_message(error))
        sys.exit(error.exit_code)
    except (click.ClickException, ConfigError, Failure, WireError, OSError) as error:
        tell(str(error))
        sys.exit(1)
    except click.Abort:
        sys.exit(130)


def _usage_message(error: click.UsageError) -> str:
    message = " ".join(error.format_message().split())
    if "?" in message:  # It already asks "Did you mean ...?".
        return message
    command = "crosswire"
    if error.ctx:
        command = error.ctx.command_path
    return f"{message.rstrip('.')}; see `{command} --help`."


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crosswire", message="%(prog)s %(version)s")
@click.pass_context
def crosswire(context: click.Context) -> None:
    """Lets a client of one LLM API use a provider of another.

    Try it with no key: crosswire run -- claude --model demo
    """
    if not context.invoked_subcommand:
        click.echo(context.get_help())


@crosswire.command(context_settings={"allow_interspersed_args": False})
@routes_option
@click.argument("command", nargs=-1, required=True)
def run(routes: Path, command: Sequence[str]) -> int:
    """Run COMMAND behind a proxy of its own."""
    return child.run(load_config(routes), command)


@crosswire.command()
@routes_option
@click.option("--host", default=launch.LOOPBACK, show_default=True, help="Other machines also need `access_keys`.")
@_port_option
@click.option("--web", is_flag=True, help="Show each exchange in mitmweb.")
@click.option("--web-port", type=_PORT, default=8081, show_default=True, help="mitmweb's port.")
@click.argument("mitmproxy_options", nargs=-1)
def serve(routes: Path, host: str, port: int, web: bool, web_port: int, mitmproxy_options: Sequence[str]) -> None:
    """Run the proxy until Ctrl-C. Options after -- go to mitmproxy."""
    load_config(routes)  # A mistake in the file is reported here in one line, before mitmproxy starts.
    launch.serve(routes, host=host, port=port, web=web, web_port=web_port, more_options=mitmproxy_options)


@crosswire.command()
@routes_option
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
    base_urls.warn(config, port, os.environ)
    variables = environment.proxy_variables(config, port, os.environ) | trust.variables(os.environ)
    variables |= clients.placeholders(config, os.environ)
    claude_model = model or os.environ.get("ANTHROPIC_MODEL", "")
    variables |= claude_code.model_variables(Offered(config, CLAUDE_CODE), claude_model, os.environ)
    if model:
        variables["ANTHROPIC_MODEL"] = model
    click.echo(environment.script(variables, shell or environment.usual_shell(os.environ)))


@crosswire.command()
@click.option("--routes", type=FILE, help="Where to write it. The default is in your config folder.")
@click.option("--force", is_flag=True, help="Replace a file that is there.")
def init(routes: Path | None, force: bool) -> None:
    """Write a commented routes file, and its JSON Schema for editors."""
    path = (routes or users_routes()).expanduser().absolute()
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
@routes_option
@click.argument("model", required=False)
@click.option("--probe", is_flag=True, help="Try each provider's key, streaming and tool calling: 3 small requests.")
def check(routes: Path, model: str | None, probe: bool) -> int:
    """Validate the routes, and show where MODEL would go and why."""
    config = load_config(routes)
    click.echo(f"{routes} is valid.")
    for gap in budget_gaps(config):
        click.echo(gap)
    if not model:
        checking.outline(config)
    elif not checking.explain(config, model):
        return 1
    if probe and not probing.probe(config, model):
        return 1
    return 0


@crosswire.command()
@click.option("--from", "source", type=_PROTOCOL, required=True, help="The protocol that FILE is in.")
@click.option("--to", "target", type=_PROTOCOL, required=True, help="The protocol to write.")
@click.option("--request", type=click.File("rb"), help="For a reply: the client's request, whose tools it may call.")
@click.option("--model", help="The request's model, for a protocol that has it in the URL.")
@click.option("--stream", is_flag=True, help="The request asks for a stream, in a protocol that says so in the URL.")
@click.argument("file", type=click.File("rb"), default="-")
def translate(
    source: Protocol, target: Protocol, request: BinaryIO | None, model: str | None, stream: bool, file: BinaryIO
) -> None:
    """Translate a request, reply or SSE stream, offline. Losses go to stderr."""
    from_url: Json = {}
    if model:
        from_url["model"] = model
    if stream:
        from_url["stream"] = True
    translating.translate(source, target, file, request, from_url)


@crosswire.command()
@routes_option
@click.option("--days", type=click.IntRange(1), help="Only the last so many days, today included.")
@click.option(
    "--by",
    type=click.Choice(_GROUPINGS, case_sensitive=False),
    multiple=True,
    default=("day", "model", "provider"),
    show_default=True,
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
def usage(routes: Path, days: int | None, by: Sequence[Grouping], as_json: bool) -> None:
    """Show tokens, cache hits and cost."""
    groupings = list(dict.fromkeys(by))
    usage_report.show(load_config(routes), days, groupings, as_json=as_json)


crosswire.add_command(models.models)
crosswire.add_command(use.use)
