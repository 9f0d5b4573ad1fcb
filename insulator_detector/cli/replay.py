"""`replay`: findings, reports and scores from a rosbag."""

from pathlib import Path
from typing import Annotated, Any

import typer

from insulator_detector.cli.options import (
    JsonOption,
    OverBackendOption,
    OverModelOption,
    ParamsOption,
    SetOption,
    asset_list,
    option,
    print_error,
    print_json,
    progress_bar,
    renaming,
    settings_from,
)
from insulator_detector.cli.report import AssetsOption

LIMIT_NOT_MET = 3

_SCORES, _LIMITS, _OUTPUT = "Scores", f"Limits, which give exit status {LIMIT_NOT_MET}", "Output"


def replay(
    bag: Annotated[Path, typer.Argument(help="A rosbag2 folder, or an .mcap, .db3 or .bag file.")],
    out: Annotated[Path, option(None, "A new folder for the inspection and its reports.")],
    topic: Annotated[
        list[str] | None, option(None, "A camera, as TOPIC or NAME=TOPIC, or all. Repeatable.")
    ] = None,
    model: OverModelOption = None,
    backend: OverBackendOption = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    assets: AssetsOption = None,
    labels: Annotated[
        str | None, option(_SCORES, "COCO JSON keyed by stamp, a folder of it, or a bag's topic.")
    ] = None,
    rename: Annotated[
        list[str] | None,
        option(_SCORES, "OLD=NEW gives a class the model's name; OLD= drops it. Repeatable."),
    ] = None,
    against: Annotated[
        str | None, option(_SCORES, "A second model, for a paired comparison.")
    ] = None,
    min_map50: Annotated[float | None, option(_LIMITS, "As a fraction.")] = None,
    min_map50_95: Annotated[float | None, option(_LIMITS, "As a fraction.")] = None,
    min_defect_recall: Annotated[
        float | None, option(_LIMITS, "The share of labelled defect boxes that are found.")
    ] = None,
    max_false_alarm_rate: Annotated[
        float | None, option(_LIMITS, "The share of frames without a defect that raise one.")
    ] = None,
    min_flight_recall: Annotated[
        float | None, option(_LIMITS, "The share of a rendered flight's defects with a finding.")
    ] = None,
    max_false_findings: Annotated[
        int | None, option(_LIMITS, "On the whole of a rendered flight.")
    ] = None,
    video: Annotated[bool, option(_OUTPUT, "Write an MP4 with the boxes.", "--video")] = False,
    export_frames: Annotated[
        bool, option(_OUTPUT, "Write frames and labels to correct.", "--export-frames")
    ] = False,
    export_every_s: Annotated[float, option(_OUTPUT, "Between exported video frames.")] = 1.0,
    as_json: JsonOption = False,
) -> None:
    """Run every frame of a bag through the node's pipeline, without ROS, and score it."""
    given = locals()
    from insulator_detector.evaluation import replay as replaying
    from insulator_detector.evaluation.gates import GATES
    from insulator_detector.pipeline.cameras import ONLY_CAMERA
    from insulator_detector.pipeline.settings import DEFINITIONS
    from insulator_detector.reports.writing import write_reports

    cameras = ",".join(topic) if topic else None
    if cameras == DEFINITIONS["image_topic"].default:
        # Unnamed, the default would mean whichever camera the bag has.
        cameras = f"{ONLY_CAMERA}={cameras}"
    settings = settings_from(assignments, params, model=model, backend=backend, image_topic=cameras)
    assets = asset_list(assets, settings)
    request = replaying.Request(
        bag,
        out,
        settings,
        labels=labels,
        rename=renaming(rename),
        against=against,
        limits={name: given[name] for name in GATES if given[name] is not None},
        video=video,
        export_every_s=export_every_s if export_frames else None,
    )
    with progress_bar("Replaying") as advance:
        replayed = replaying.replay(request, advance)
    if against:
        write_reports([out / replaying.AGAINST_FOLDER], assets=assets)
    report, written = replayed.report, write_reports([out], assets=assets)

    if as_json:
        print_json({**report, "inspection": written.summary, "report": str(written.page)})
    else:
        _print(report, replayed.flight_lines)
        typer.echo(f"{written.sentence}\n{typer.format_filename(written.page)}")
    for line in (*report["damage"], *report["warnings"]):
        typer.echo(f"warning: {line}", err=True)
    for line in report["failed"]:
        print_error(line)
    if report["failed"]:
        raise typer.Exit(LIMIT_NOT_MET)


def _print(report: dict[str, Any], flight_lines: list[str]) -> None:
    if "map50" in report:
        from insulator_detector.cli.accuracy_tables import print_evaluation

        print_evaluation(report)
        typer.echo("\n".join([*flight_lines, ""]))
    frames = f"{report['frames']} {'synthetic ' * report['synthetic']}frames"
    pose = "no pose" if report["autopilot"] == "none" else f"{report['autopilot']} pose"
    typer.echo(f"Replayed {frames} of {', '.join(report['cameras'].values())}, with {pose}.")
    if "exported_frames" in report:
        typer.echo(
            f"Exported {report['exported_frames']} frames with the model's boxes to correct."
        )
