"""`simulate`: render a drone flight or a railway run into a bag with ground truth."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from insulator_detector.cli.options import JsonOption, option, print_json, progress_bar
from insulator_detector.simulation.scenario import Scenario

_drone = partial(option, "Drone only")


def simulate(
    out: Annotated[Path, typer.Option(help="A new folder, which becomes the bag.")],
    railway: Annotated[
        bool, typer.Option("--railway", help="A train with three triggered cameras, not a drone.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The same seed gives the same bag.")] = Scenario.seed,
    towers: Annotated[
        int, typer.Option("--towers", "--posts", help="How many to pass.")
    ] = Scenario.towers,
    span_m: Annotated[float, typer.Option(help="From one to the next.")] = Scenario.span_m,
    damaged_share: Annotated[
        float, typer.Option(help="The share of strings with defects.")
    ] = Scenario.damaged_share,
    width: Annotated[int, typer.Option(help="Of a frame, in pixels.")] = Scenario.width,
    height: Annotated[int, typer.Option(help="Of a frame, in pixels.")] = Scenario.height,
    shutter_ms: Annotated[float, typer.Option(help="Sets the motion blur.")] = Scenario.shutter_ms,
    storage: Annotated[Literal["mcap", "sqlite3"], typer.Option(help="Of the bag.")] = "mcap",
    fov_deg: Annotated[float, _drone("Across the frame's width.")] = Scenario.fov_deg,
    fps: Annotated[float, _drone("Frames a second.")] = Scenario.fps,
    nearest_m: Annotated[float, _drone("The least range to a string.")] = Scenario.nearest_m,
    furthest_m: Annotated[float, _drone("The greatest, at a tower.")] = Scenario.furthest_m,
    hover_share: Annotated[
        float, _drone("The share of visits with a hover.")
    ] = Scenario.hover_share,
    revisits: Annotated[int, _drone("Towers seen again on the way back.")] = Scenario.revisits,
    film_spans: Annotated[bool, _drone("Film between the towers too.")] = Scenario.film_spans,
    gps_drift_m: Annotated[
        float, _drone("Standard deviation on each axis.")
    ] = Scenario.gps_drift_m,
    heading_bias_deg: Annotated[float, _drone("The compass's error.")] = Scenario.heading_bias_deg,
    video_delay_ms: Annotated[float, _drone("From capture to stamp.")] = Scenario.video_delay_ms,
    rangefinder: Annotated[bool, _drone("A laser along the camera's axis.")] = Scenario.rangefinder,
    autopilot: Annotated[
        Literal["mavros", "generic"], _drone("generic uses ROS's standard messages alone.")
    ] = "mavros",
    as_json: JsonOption = False,
) -> None:
    """Render a synthetic flight into a bag. It checks geometry and bookkeeping, not accuracy."""
    given = locals()
    from insulator_detector.simulation.bag import ASSETS_FILE, GENERIC_SETTINGS, write_bag
    from insulator_detector.simulation.drone import fly
    from insulator_detector.simulation.railway import ride

    scenario = Scenario(**{name: given[name] for name in Scenario.__dataclass_fields__})
    flight = (ride if railway else fly)(scenario)
    with progress_bar("Rendering") as on_progress:
        write_bag(flight, out, autopilot=autopilot, storage=storage, on_progress=on_progress)

    truth = flight.truth
    counts = {
        "frames": len(flight.shots),
        "posts" if railway else "towers": len(truth.towers),
        "strings": len(truth.strings),
        "defects": len(truth.defects),
    }
    if as_json:
        print_json({"synthetic": True, "bag": str(out), "assets": str(out / ASSETS_FILE), **counts})
        return
    command = ["insulator-detector", "replay", str(out), "--out", f"{out}-results"]
    command += ["--labels", "/ground_truth"]
    if railway:
        command += ["--topic", "all", "--set", "triggered=true", "--set", "railway_line=synthetic"]
    else:
        command += ["--assets", str(out / ASSETS_FILE)]
        if autopilot == "generic":
            command += [f"--set={name}={topic}" for name, topic in GENERIC_SETTINGS.items()]
    listed = ", ".join(f"{name}: {count}" for name, count in counts.items())
    typer.echo(f"Wrote the synthetic bag {out} ({listed}). To inspect and score it:")
    typer.echo(f"  {shlex.join(command)}")
