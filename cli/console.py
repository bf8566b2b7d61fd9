"""What the commands that keep running write to the terminal."""

import logging


def log_to_stderr() -> None:
    """floorcast's own news, and only the warnings of the libraries under it."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("floorcast").setLevel(logging.INFO)
