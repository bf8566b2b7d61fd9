"""Which column is which: by setting, by the contract's name, by usual name, then by content."""

import re
from zoneinfo import ZoneInfo

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.log_format import REQUIRED_ROLES, ROLES, TIME_ROLES, LogFormat, Role
from floorcast.eventlog.reading.names import JOINED, TIME_WORDS, attribute_name, key, rank
from floorcast.eventlog.reading.records import ATTRIBUTES
from floorcast.eventlog.reading.table import Table
from floorcast.eventlog.reading.time_columns import holds_dates, read_times, sample
from floorcast.eventlog.reading.values import TRUTH, shown

Found = dict[Role, str]

_CLOCK = re.compile(r"(?i)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?|[012]\d[0-5]\d[0-5]\d")
_TIME_WORD = re.compile(
    "|".join(word for word in TIME_WORDS if len(word) > 3) + "|(?<=^i[se]d)[dz]"
)
_NEEDED = {
    "case_id": ("which case a row belongs to", "--case-column"),
    "activity": ("the activity", "--activity-column"),
    "timestamp": ("the timestamp", "--timestamp-column"),
}


def find_roles(table: Table, chosen: Found, learned: LogFormat) -> Found:
    """Also joins a date column and a time column into one, in the table."""
    names = table.cells.columns
    found = _as_chosen(table, chosen)
    for role in ROLES:
        if role not in found and role in names and role not in found.values():
            found[role] = role
    for role, wanted in learned.columns.items():
        if role not in found and (name := _column(table, wanted)) and name not in found.values():
            found[role] = name
    for role in ROLES:
        known = () if role in REQUIRED_ROLES else learned.attribute_types
        free = [n for n in _free(table, found) if attribute_name(n) not in known]
        if role not in found and (name := _by_name(table, role, free, found)):
            found[role] = name
    _join_dates_and_clocks(table, found)
    if table.cells.height:
        _by_content(table, found)
    if missing := [_NEEDED[role] for role in REQUIRED_ROLES if role not in found]:
        raise FloorcastError(
            f"cannot tell which column gives {' or '.join(what for what, _ in missing)}. "
            f"Name it with {' and '.join(flag for _, flag in missing)}. {_columns(table)}"
        )
    return {role: found[role] for role in ROLES if role in found}


def _free(table: Table, found: Found) -> list[str]:
    taken = set(found.values())
    return [n for n in table.cells.columns if n not in taken and not n.startswith(ATTRIBUTES)]


def _columns(table: Table) -> str:
    names = table.cells.columns
    return f"The columns are {', '.join(map(shown, names[:40]))}{', ...' * (len(names) > 40)}"


def _as_chosen(table: Table, chosen: Found) -> Found:
    found = {role: _column(table, wanted) for role, wanted in chosen.items()}
    # One settings file may map a plant's live messages while a log has floorcast's own names.
    is_own = set(REQUIRED_ROLES) <= set(table.cells.columns)
    if is_own and "case_id" in found and not found["case_id"]:
        table.notes.append("The log has floorcast's own column names, so `columns` is not used.")
        return {}
    for role, name in found.items():
        if not name:
            raise FloorcastError(
                f"no column {shown(chosen[role])} is there to give {role}. {_columns(table)}"
            )
    return {role: name for role, name in found.items() if name}


def _column(table: Table, wanted: str) -> str | None:
    """The column so named; else so but for case and spaces; else named as the path's last part."""
    names = table.cells.columns
    if wanted in names:
        return wanted
    if JOINED in wanted:
        day, clock = (_column(table, part) for part in wanted.split(JOINED, 1))
        return _join(table, day, clock) if day and clock else None
    keys = [key(wanted), key(wanted.rpartition(".")[2])]
    return next((name for each in keys for name in names if each and key(name) == each), None)


def _by_name(table: Table, role: Role, free: list[str], found: Found) -> str | None:
    ranks = {name: place for name in free if (place := rank(role, name)) is not None}
    names = sorted(ranks, key=ranks.__getitem__)
    if table.cells.is_empty():
        return next(iter(names), None)
    fitting = [name for name in names if _fits(role, table.cells[name])]
    if role in ("activity", "timestamp", "start_timestamp") and "case_id" in found:
        # An order's own start or end date says nothing of its steps.
        cases = table.cells[found["case_id"]]
        if len(fitting) > 1 or role == "start_timestamp":
            steps = [name for name in fitting if _varies(table.cells[name], cases)]
            one_step = not cases.is_duplicated().any()
            fitting = steps if steps or (role == "start_timestamp" and not one_step) else fitting
    if role == "case_id":
        fitting.sort(key=lambda name: table.cells[name].null_count() > table.cells.height / 2)
    if role in REQUIRED_ROLES and len(fitting) > 1:
        best, other = (table.cells[name] for name in fitting[:2])
        if role != "timestamp" and not best.equals(other):
            table.notes.append(
                f"Took {shown(best.name)} for {role}, not {shown(other.name)}; "
                f"{_NEEDED[role][1]} chooses."
            )
    # A column named as the timestamp and full of something else is refused with its line later.
    named_outright = [name for name in names if role == "timestamp" and "timestamp" in key(name)]
    return next(iter(fitting or named_outright), None)


def _fits(role: Role, column: pl.Series) -> bool:
    if column.null_count() == len(column):
        return False
    if role in TIME_ROLES:
        return holds_dates(column, numbers_too=True) or (role != "due" and _holds_clocks(column))
    if role == "final":
        return all(value.lower() in TRUTH for value in sample(column))
    return not holds_dates(column)


def _varies(column: pl.Series, cases: pl.Series) -> bool:
    return pl.DataFrame({"case": cases, "value": column}).drop_nulls().n_unique() > (
        cases.filter(column.is_not_null()).drop_nulls().n_unique()
    )


def _holds_clocks(column: pl.Series) -> bool:
    values = sample(column)
    return sum(bool(_CLOCK.fullmatch(value)) for value in values) > len(values) / 2


def _holds_days(column: pl.Series) -> bool:
    timed = any(re.search(r"\d:\d", re.sub(r"00:00(:00)?", "", value)) for value in sample(column))
    return not timed and holds_dates(
        column,
        numbers_too=rank("timestamp", column.name) is not None
        or bool(_TIME_WORD.search(key(column.name))),
    )


def _join_dates_and_clocks(table: Table, found: Found) -> None:
    """`End Date` goes with `End Time`, and a lone `Date` with `Start Time` and `End Time`."""

    def stem(name: str) -> str:
        return _TIME_WORD.sub("", key(name))

    cells, taken = table.cells, set(found.values())
    if not (clocks := [name for name in cells.columns if _holds_clocks(cells[name])]):
        return
    days = [name for name in cells.columns if _holds_days(cells[name]) and name != found.get("due")]
    for role in ("timestamp", "start_timestamp"):
        name = found.get(role)
        if name in clocks:
            near = [day for day in days if stem(day) == stem(name)]
            near = near or [day for day in days if rank("timestamp", day) is not None] or days
            if len(near) == 1:
                found[role] = _join(table, near[0], name)
            elif role == "start_timestamp":
                del found[role]
        elif name in days:
            near = [clock for clock in clocks if stem(clock) == stem(name) and clock not in taken]
            if not near and role == "timestamp":
                near = [clock for clock in clocks if not stem(clock)]
            if len(near) == 1:
                found[role] = _join(table, name, near[0])


def _join(table: Table, day: str, clock: str) -> str:
    days = table.cells[day].str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    joined = (days + " " + table.cells[clock]).alias(day + JOINED + clock)
    table.cells = table.cells.with_columns(joined)
    return joined.name


def _by_content(table: Table, found: Found) -> None:
    """Fills what is still missing, if only one reading is possible."""
    cells, before = table.cells, set(found)
    if "timestamp" not in found:
        dated = [name for name in _free(table, found) if holds_dates(cells[name])]
        if "case_id" in found and (len(dated) > 1 or "start_timestamp" in found):
            dated = [name for name in dated if _varies(cells[name], cells[found["case_id"]])]
        if len(dated) == 1:
            found["timestamp"] = dated[0]
        elif not dated and "start_timestamp" in found:
            found["timestamp"] = found.pop("start_timestamp")
    if "timestamp" in found and not {"case_id", "activity"} <= found.keys():
        readings = _readings(table, found)
        if len(readings) == 1:
            found["case_id"], found["activity"] = readings[0]
    for role in REQUIRED_ROLES:
        if role in found.keys() - before:
            table.notes.append(f"Took {shown(found[role])} for {role}, since nothing else fits.")


def _readings(table: Table, found: Found) -> list[tuple[str, str]]:
    """Each pair of columns that could be the case and the activity."""
    cells = table.cells
    free = [
        name
        for name in _free(table, found)[:30]
        if cells[name].null_count() < 0.05 * cells.height
        and 2 <= cells[name].n_unique() <= cells.height / 2
        and not holds_dates(cells[name])
    ]
    times = read_times(cells[found["timestamp"]], None, ZoneInfo("UTC"))["first"]
    readings = []
    for case in [found["case_id"]] if "case_id" in found else free:
        for activity in [found["activity"]] if "activity" in found else set(free) - {case}:
            rows = pl.DataFrame({"case": cells[case], "activity": cells[activity], "at": times})
            cases, activities = rows["case"].n_unique(), rows["activity"].n_unique()
            steps = rows.select("case", "activity").n_unique()
            if steps < 1.5 * cases or (
                cases <= activities and not found.keys() & {"case_id", "activity"}
            ):
                continue
            # Cases come and go, while a shift, a part or a machine stays all through the log.
            span = pl.col("at").max() - pl.col("at").min()
            lives = rows.group_by("case").agg(span).select(pl.col("at").median())
            passing = (
                lives.select(pl.col("at") < rows.select(span).item() / 2).item()
                if times.count()
                else False
            )
            if "case_id" in found or passing or steps >= 0.9 * rows.height:
                readings.append((case, activity))
    return readings
