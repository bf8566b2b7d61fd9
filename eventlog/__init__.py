"""The event schema, reading logs, calendars and the shop simulator."""

import lazy_loader

# The exports are listed in __init__.pyi, and load on first use so that `--help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
