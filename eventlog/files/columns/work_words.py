"""What a column's name, or a unit beside a number, says about a step's planned work."""

import re
import unicodedata
from functools import lru_cache

from floorcast.eventlog.messages.names import name_key

Meanings = frozenset[str]

UNITS = {"hours": 1.0, "minutes": 1 / 60, "seconds": 1 / 3600}
"""Each unit's length in hours."""

# A name counts only if all its words are here. That keeps out actual, remaining and queue times.
_WORDS = {
    "planned": "planned plan est estimated estimate expected target budget budgeted scheduled "
    "sched soll geplant geplante prevu prevue previsto",
    "standard": "standard std norm vorgabe",
    "setup": "setup set changeover rust ruest rusten ruesten reglage",
    "run": "run running prod production process processing machine machining mach mch "
    "bearbeitung bearbeitungs maschinen lauf",
    "labour": "labor labour lbr personen",
    "piece": "piece pieces pc pcs part parts unit units item each ea cycle stuck stueck stk",
    "total": "total gesamt order lot job",
    "time": "time duration zeit dauer temps duree tiempo",
    "hours": "hours hour hrs hr h hh hur stunden stunde heures horas",
    "minutes": "minutes minute mins min minuten minutos",
    "seconds": "seconds second secs sec sek sekunden s",
    "unit": "uom un meas measure code format einheit",
    "per": "per pro je par por",
    "and": "and plus und",
    "": "op oper operation operations step work arbeits vorgangs in of de for up",
}
_MEANING = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_PART = re.compile("|".join(sorted((w for w in _MEANING if w[2:]), key=len, reverse=True)))
_ERP_NAMES = {
    # SAP, with its usual key for standard values: setup, machine and labour.
    "vgw01": "planned setup time",
    "vgw02": "planned machine time",
    "vgw03": "planned labour time",
    "vge01": "setup uom",
    "vge02": "machine uom",
    "vge03": "labour uom",
    # Epicor, with the codes of its column StdFormat.
    "estprodhours": "planned total run hours",
    "prodstandard": "planned run time",
    "stdformat": "run uom",
    "hp": "hours per piece",
    "mp": "minutes per piece",
    "ph": "pieces per hour",
    "pm": "pieces per minute",
    # Infor SyteLine and Odoo.
    "runmchhrs": "machine hours per piece",
    "runlbrhrs": "labour hours per piece",
    "durationexpected": "planned total minutes",
}
_TABLE = re.compile(r"(?i)^(?:work ?orders?(?:_ids)?|job ?oper|jrt_sch|afvv|routing)[-_./~]")
_SPELLINGS = {
    r"(?i)\bh+:mm(?::ss)?": "hours",
    r"(?i)\bm+:ss": "minutes",
    # In German, Std is short for hours.
    r"(?i)(?:(?<=zeit)|(?<=dauer))\W+(?:in )?std\b|[(\[]std\b": " hours",
    # German routings have the signs tr and te for the setup and the time for each piece.
    r"(?i)\btr\b": "setup time",
    r"(?i)\bte\b": "piece time",
    "UoM": "uom",
    r"(?<=[a-z])(?=[A-Z])": " ",
    "/": " per ",
    "[+&]": " and ",
}


def erp_key(name: str) -> str:
    """The name's key, without the table that an ERP puts before it."""
    return name_key(_TABLE.sub("", name))


@lru_cache(1024)
def meanings_of(name: str) -> Meanings:
    """What the name's words mean, or nothing if one is unknown. Pieces per hour is a `rate`."""
    text = _TABLE.sub("", name)
    # A number in brackets tells columns of one name apart.
    text = re.sub(r" \(\d+\)$", "", _ERP_NAMES.get(name_key(text), text))
    for spelling, plain in _SPELLINGS.items():
        text = re.sub(spelling, plain, text)
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    words = []
    for word in re.findall(r"[^\W_]+", text):
        parts = [word] if word in _MEANING else _PART.findall(word)
        if "".join(parts) != word:
            return frozenset()
        words += parts
    meanings = [_MEANING[word] for word in words]
    if "per" in meanings and UNITS.keys() & meanings[(per := meanings.index("per")) :]:
        if "piece" in meanings[:per] and not {"time", *UNITS} & set(meanings[:per]):
            meanings.append("rate")
        elif "time" not in meanings[:per]:
            return frozenset()  # Such as the cost of labour per hour.
    return frozenset(meanings) - {"", "per"}


def unit_in(meanings: Meanings) -> str | None:
    """The one unit of time among these, if there is one."""
    units = UNITS.keys() & meanings
    return units.pop() if len(units) == 1 else None


@lru_cache(1024)
def unit_meanings(text: str) -> Meanings:
    """What a unit in a cell means, such as MIN or h/pc. Nothing, if it is no unit of time."""
    meanings = meanings_of("hours" if name_key(text) == "std" else text)
    return meanings if unit_in(meanings) else frozenset()
