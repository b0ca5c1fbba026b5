"""What several commands share: the choice of the routes file."""

import os
from pathlib import Path

import click

from crosswire.addon.config.routes_file import SHIPPED

FILE = click.Path(dir_okay=False, path_type=Path)


def users_routes() -> Path:
    folder = Path(click.get_app_dir("crosswire"))
    if not folder.is_absolute():  # An empty or relative XDG_CONFIG_HOME would lead into the working folder.
        folder = Path.home() / ".config" / "crosswire"
    return folder / "routes.yaml"


def choose_routes(given: Path | None) -> Path:
    """The working folder is never searched, or a cloned repository could redirect the user's keys."""
    if given:
        return given.expanduser().absolute()
    if os.path.lexists(users_routes()):
        return users_routes()
    return SHIPPED


routes_option = click.option(
    "--routes",
    type=FILE,
    callback=lambda _context, _option, given: choose_routes(given),
    help="The routes file. The default is the one that `init` writes, or else the shipped one.",
)
