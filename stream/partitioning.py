"""Which partition a key belongs to. It is outside the engine, so `publish` needs no PyTorch."""

from zlib import crc32


def partition_of(key: bytes, partitions: int) -> int:
    """Where librdkafka would put the key. A case's key is its id."""
    return crc32(key) % partitions
