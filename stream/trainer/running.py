"""The trainer as a process of its own."""

import asyncio
import logging
import signal
from contextlib import aclosing, suppress

from floorcast.eventlog import FloorcastError
from floorcast.stream.case import Case
from floorcast.stream.trainer.gathering import Gatherer
from floorcast.stream.trainer.sources import Source
from floorcast.training.retraining.trainer import Trainer

logger = logging.getLogger(__name__)


def run_trainer(trainer: Trainer, source: Source, poll_seconds: float) -> None:
    """Works until SIGTERM or Ctrl+C. A review that has begun is finished first."""

    async def main() -> None:
        work = asyncio.create_task(_work(trainer, source, poll_seconds))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        with suppress(asyncio.CancelledError):
            await work

    logger.info("Watching over version %s", trainer.champion.version)
    asyncio.run(main())
    logger.info("Stopped")


async def _work(trainer: Trainer, source: Source, poll_seconds: float) -> None:
    gatherer = Gatherer(trainer)
    async with aclosing(source):
        async for records in source:
            if records is None:  # any sooner, a case that is yet to be read would seem silent
                await asyncio.to_thread(_review, trainer)
                await asyncio.sleep(poll_seconds)
            else:
                gatherer.take(map(Case.load, records))
                await asyncio.sleep(0)


def _review(trainer: Trainer) -> None:
    try:
        if decision := trainer.review():
            logger.info("%s", decision)
    except (FloorcastError, OSError) as error:  # a full disk or a bad version may yet be mended
        logger.error("This review is given up: %s", error)
