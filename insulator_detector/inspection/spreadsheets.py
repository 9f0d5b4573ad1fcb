"""Tables as spreadsheets save them: any delimiter, with titles above and empty rows between."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from insulator_detector.errors import InputError

_HEADINGS_WITHIN_ROWS = 30
_UNITS = ("deg", "degrees", "dd", "decimal", "gps", "wgs84")


def heading(text: str) -> str:
    """A column's name in lower case, without spaces, signs, units or anything in brackets."""
    words = re.findall(r"[^\W_]+", re.split(r"[(\[]", text.lower())[0])
    return "".join(word for word in words if word not in _UNITS)


def tidy(value: object) -> str:
    """A cell's value as one line of text."""
    return "" if value is None else re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(value)).strip()


def table_rows(
    content: bytes, wanted: Mapping[str, Collection[str]]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and its cells by `heading`. `wanted` spells each needed column."""
    try:
        text = content.decode("utf-8-sig")
        for delimiter in "\t;,|":
            rows = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
            for top in islice(rows, _HEADINGS_WITHIN_ROWS):
                headings = [heading(cell) for cell in top]
                if not any(set(headings).isdisjoint(names) for names in wanted.values()):
                    needed = {name for names in wanted.values() for name in names}
                    for cells in rows:
                        if cells != top and not _is_trimming(cells):
                            where = f"line {rows.line_num}"
                            yield where, _fields(where, headings, cells, needed)
                    return
    except UnicodeDecodeError as error:
        raise InputError('it is not UTF-8; save it again, in Excel as "CSV UTF-8"') from error
    except csv.Error as error:
        raise InputError(f"it is not CSV ({error}); look for an unclosed quote") from error
    raise InputError(f"no row has the headings {', '.join(wanted)}; add or rename them")


def _is_trimming(cells: list[str]) -> bool:
    """An empty row, a row of sums, or one of units under the headings."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if not filled or heading(filled[0]) in ("total", "sum", "subtotal", "grandtotal"):
        return True
    return not cells[0].strip() and not re.search(r"\d", "".join(filled))


def _fields(where: str, headings: list[str], cells: list[str], needed: set[str]) -> dict[str, str]:
    if "".join(cells[len(headings) :]).strip():
        raise InputError(f"{where} has more cells than headings; quote values that hold a comma")
    fields: dict[str, str] = {}
    for name, cell in zip(headings, cells, strict=False):
        # Excel keeps leading zeros as ="007".
        value = re.sub(r'^="(.*)"$', r"\1", tidy(cell))
        if fields.setdefault(name, value) != value and name in needed:
            raise InputError(f"{where} has two values of {name}; keep one of those columns")
    return fields
