"""The rules of a file. One that cannot be read leaves the last rules in force."""

import logging
from pathlib import Path

from floorcast.eventlog import FloorcastError, LogFormat
from floorcast.models import Model
from floorcast.rules import Rulebook, load_rules

logger = logging.getLogger(__name__)


class RuleFile:
    def __init__(self, path: Path, model: Model, log_format: LogFormat) -> None:
        self._path, self._model = path, model
        self._log_format = log_format.over(model.log_format)
        self._seen = self._tried = self._stamp()
        self.rules = self._load()

    def poll(self) -> None:
        """Reads a changed file once two polls find it the same, since saving takes time."""
        previous, self._seen = self._seen, self._stamp()
        if self._seen == previous != self._tried:
            self._tried = self._seen
            try:
                rules = self._load()
            except FloorcastError as error:
                logger.error("The earlier rules stay in force. %s", error)
            except Exception:  # The thread must go on, or no later file would be read.
                logger.exception("The earlier rules stay in force. Reading %s failed", self._path)
            else:
                if rules.digest != self.rules.digest:
                    self.rules = rules
                    logger.info("Took up %d rules from %s", len(rules.rules), self._path)

    def _load(self) -> Rulebook:
        vocabulary = self._model.card.vocabulary
        rules = load_rules(self._path, self._log_format, vocabulary.activities)
        for note in rules.unknown_names(vocabulary):
            logger.warning("%s: %s", self._path, note)
        return rules

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
