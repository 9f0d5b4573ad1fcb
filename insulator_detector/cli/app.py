"""The `insulator-detector` command. Each subcommand imports what it needs when it runs."""

import logging
import sys
from typing import Annotated

import typer

from insulator_detector.cli.audit import audit
from insulator_detector.cli.bench import bench
from insulator_detector.cli.delay import delay
from insulator_detector.cli.detect import detect
from insulator_detector.cli.doctor import doctor
from insulator_detector.cli.engine import engine
from insulator_detector.cli.evaluate import evaluate
from insulator_detector.cli.explain import explain
from insulator_detector.cli.export import export
from insulator_detector.cli.info import info
from insulator_detector.cli.options import print_error
from insulator_detector.cli.prune import prune
from insulator_detector.cli.replay import replay
from insulator_detector.cli.report import report
from insulator_detector.cli.reproduce import reproduce
from insulator_detector.cli.simulate import simulate
from insulator_detector.cli.survey import survey
from insulator_detector.cli.train import train
from insulator_detector.errors import DetectorError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"insulator-detector {version('insulator_detector')}")
        raise typer.Exit


@app.callback()
def _describe(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find damaged power-line and railway insulators."""


# One line a command, in the order of the help page.
app.command()(detect)
app.command()(survey)
app.command()(replay)
app.command()(report)
app.command()(info)
app.command()(engine)
app.command()(doctor)
app.command()(bench)
app.command()(delay)
app.command()(simulate)
app.command()(audit)
app.command()(train)
app.command()(prune)
app.command()(reproduce)
app.command()(export)
app.command()(evaluate)
app.command()(explain)


def main() -> None:
    """Run a command. Expected failures end in one line on standard error."""
    log = logging.getLogger("insulator_detector")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        status = app(
            sys.argv[1:] or ["--help"], prog_name="insulator-detector", standalone_mode=False
        )
    except (DetectorError, OSError) as error:
        print_error(error)
        status = 1
    except ModuleNotFoundError as error:
        extras = "cpu" if error.name == "cv2" else "cpu,offline"
        print_error(f"{error}; run `make setup`, or `pip install '.[{extras}]'` in the sources")
        status = 1
    except typer.TyperException as error:
        print_error(f"{error.format_message().rstrip('.')}; see --help")
        status = error.exit_code
    sys.exit(status or 0)
