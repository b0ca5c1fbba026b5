"""The routes file in use: read at the start, and again whenever it changes."""

import logging
import os
from pathlib import Path

from crosswire.addon.config import Config, ConfigError, load_config

# It lies beside addon/, in a checkout and in the installed package.
SHIPPED = Path(__file__).resolve().parents[2] / "routes.yaml"

logger = logging.getLogger(__name__)


class RoutesFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._name = str(path)  # Quicker than a Path, and each request checks it.
        self._seen = self._stamp()

    def changed(self) -> Config | None:
        """The new config, if the file has changed and is valid."""
        stamp = self._stamp()
        if stamp == self._seen:
            return None
        self._seen = stamp
        try:
            config = load_config(self.path)
        except ConfigError as error:
            logger.warning("%s (The last good routes stay in use.)", error)
            return None
        logger.info("Crosswire read %s again.", self.path)
        return config

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = os.stat(self._name)
        except OSError:
            return ()
        return status.st_mtime_ns, status.st_size, status.st_ino
