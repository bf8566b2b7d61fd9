"""Reads the open orders from a running floorcast."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from floorcast.stream.publish import fetch


def read_open_orders(url: str = "http://127.0.0.1:8000", token: str | None = None) -> pl.DataFrame:
    """The board's open orders, the most pressing first, from `start`, `serve` or `board`.

    `token` is either of the server's tokens. Unless given, it is taken from the environment.
    """
    token = token or os.environ.get("FLOORCAST_BOARD_TOKEN") or os.environ.get("FLOORCAST_TOKEN")
    asking = fetch(url, "/board/orders.parquet", token, pl.read_parquet, pl.exceptions.PolarsError)
    with ThreadPoolExecutor(1) as thread:  # A notebook has an event loop running already.
        return thread.submit(asyncio.run, asking).result()
