"""routes.yaml: its format, and the checked settings that the rest of the addon reads."""

from crosswire.addon.config.file import ConfigError
from crosswire.addon.config.loading import PLACEHOLDER_KEY, Choice, Config, Route, json_schema, load_config

__all__ = ["PLACEHOLDER_KEY", "Choice", "Config", "ConfigError", "Route", "json_schema", "load_config"]
