"""Times, shares and users' names, as they are shown."""

from floorcast.eventlog.durations import DAY, HOUR


def visible(text: object) -> str:
    """Text without control characters, which a terminal obeys and XML cannot hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in str(text))


def duration(seconds: float) -> str:
    """A short form for labels, such as `2.5 d`."""
    if seconds >= DAY:
        return f"{seconds / DAY:,.1f} d"
    return f"{seconds / HOUR:.1f} h" if seconds >= HOUR else f"{seconds / 60:.0f} min"


def working_duration(seconds: float) -> str:
    """Working time is never given in days, since a day of it is not a day on the calendar."""
    if seconds >= HOUR:
        return f"{seconds / HOUR:,.1f} working hours"
    return f"{seconds / 60:.1f} working minutes"


def odds(chance: float) -> str:
    """Per cent, or for a small chance a form such as `1 in 400`, which tells them apart."""
    return f"1 in {float(f'{1 / chance:.2g}'):,.0f}" if 0 < chance < 0.01 else percent(chance)


def percent(share: float) -> str:
    """A share in per cent, with more digits near 0 and 100."""
    if 0 < share < 0.01:
        return f"{share:.1%}" if share >= 0.0005 else "<0.1%"
    return f"{share:.1%}" if 0.995 <= share < 0.9995 else f"{share:.0%}"
