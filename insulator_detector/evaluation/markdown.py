"""Tables for a report that is pasted elsewhere."""

from collections.abc import Mapping, Sequence


def markdown_table(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Lines that read as a table in a terminal too, with an empty one on either side."""
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    head = [{name: name for name in widths}, {name: "-" * width for name, width in widths.items()}]
    cells = ((row[name].ljust(width) for name, width in widths.items()) for row in (*head, *rows))
    return ["", *(f"| {' | '.join(line)} |" for line in cells), ""]
