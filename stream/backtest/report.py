"""A backtest as one HTML page that needs no script and no network."""

from collections.abc import Sequence
from datetime import date
from math import nan
from pathlib import Path

from floorcast.eventlog.durations import in_words
from floorcast.stream.backtest.results import Backtest, DateSource, MorningBand
from floorcast.stream.backtest.wording import NAMES, WARNING_NAMES, error_unit, outcome
from floorcast.training.evaluation.charts import MIN_PLOTTED, Chart, Series, render_with_charts

STYLES: dict[DateSource, str] = {"lead_time": "c1", "due_date": "c2", "floorcast": "c0"}


def html_report(result: Backtest, title: str) -> str:
    unit, size = error_unit(result)
    by_age, by_date = (
        [band for band in bands if band.forecasts >= MIN_PLOTTED]
        for bands in (result.by_age, result.by_date)
    )
    axes = [
        ("the order's age", "days since its first step", [each.label for each in by_age], by_age),
        (
            "date",
            "mornings from",
            [f"{date.fromisoformat(b.label):%d %b}" for b in by_date],
            by_date,
        ),
    ]
    errors, ranges = [], []
    for name, across, labels, bands in axes:
        if bands:
            lines = _error_lines(bands, size)
            errors.append(Chart(f"Mean error in {unit}, by {name}", across, labels, lines, [0]))
        if any(band.ranges >= MIN_PLOTTED for band in bands):
            lines = _range_lines(bands)
            ranges.append(Chart(f"Held in %, by {name}", across, labels, lines, [0, 100]))
    return render_with_charts(
        Path(__file__).with_name("report.html"),
        title=title,
        result=result,
        names=NAMES,
        warning_names=WARNING_NAMES,
        unit=unit,
        size=size,
        in_words=in_words,
        outcome=outcome,
        error_charts=errors,
        range_charts=ranges,
    )


def _error_lines(bands: Sequence[MorningBand], size: int) -> list[Series]:
    return [
        Series(NAMES[source], style, [band.error_seconds.get(source, nan) / size for band in bands])
        for source, style in STYLES.items()
        if any(source in band.error_seconds for band in bands)
    ]


def _range_lines(bands: Sequence[MorningBand]) -> list[Series]:
    held = [100 * (band.within or 0) if band.ranges >= MIN_PLOTTED else nan for band in bands]
    return [Series("the aim", "base b2", [80] * len(bands)), Series("floorcast", "c0", held)]
