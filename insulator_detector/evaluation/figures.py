"""What every picture shares: matplotlib loaded late, names kept as text, PNG bytes out."""

import importlib.util
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from insulator_detector.errors import BackendError, InputError

# From the Okabe-Ito palette, which the colour-blind can tell apart.
BLUE, ORANGE = "#0072b2", "#e69f00"
_PANELS_PER_ROW = 4
_STYLE: Any = {"font.size": 9, "text.parse_math": False, "axes.titlesize": 10}


def check_output(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Fail before a long run, and not after it, if its files could not be written."""
    if importlib.util.find_spec("matplotlib") is None:
        raise BackendError("--out draws with matplotlib; run `pip install matplotlib`")
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists; choose another --out, or add --overwrite")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give --out a folder")


def printable(text: str) -> str:
    """Replace the bytes of a file name that are not UTF-8, which matplotlib cannot draw."""
    return text.encode(errors="replace").decode()


def render(title: str, size_in: tuple[float, float], draw: Callable[[Any], None]) -> bytes:
    """Let `draw` fill a matplotlib Figure, and give it as a PNG."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes, which needs no warning each.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size_in, dpi=120, layout="constrained")
        figure.suptitle(printable(title), fontweight="bold", wrap=True)
        draw(figure)
        png = io.BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def render_panels(title: str, names: Sequence[str], draw: Callable[[Any, str], None]) -> bytes:
    """Let `draw` fill a pair of axes for each class that has boxes."""
    columns = min(max(len(names), 1), _PANELS_PER_ROW)
    rows = max(-(-len(names) // columns), 1)

    def fill(figure: Any) -> None:
        if not names:
            figure.text(0.5, 0.5, "These photos have no true boxes.", ha="center")
        for index, name in enumerate(names, 1):
            draw(figure.add_subplot(rows, columns, index), name)

    return render(title, (max(4.2 * columns, 5), 4.2 * rows), fill)
