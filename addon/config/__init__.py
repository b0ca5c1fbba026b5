"""routes.yaml: its format, and the checked settings that the rest of the addon reads.

`file` reads the YAML, `models` checks it, and `loading` resolves it into the `Config` of `resolved`.
"""

from crosswire.addon.config.file import ConfigError
from crosswire.addon.config.loading import load_config
from crosswire.addon.config.models import json_schema
from crosswire.addon.config.resolved import Choice, Config, Route
from crosswire.addon.config.variables import PLACEHOLDER_KEY

__all__ = ["PLACEHOLDER_KEY", "Choice", "Config", "ConfigError", "Route", "json_schema", "load_config"]
