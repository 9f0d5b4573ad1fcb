"""Our results beside a paper's, with no ranking that the spread over seeds does not support."""

import re
from collections.abc import Mapping, Sequence
from statistics import mean, stdev

from scipy import stats

from .experiments import Scores, sweep_row
from .published import Paper

SIGNIFICANCE = 0.05
_SHARES = {"precision": "P", "recall": "R", "map50": "mAP50", "map50_95": "mAP50-95"}


def verdict(ours: Sequence[float], baseline: Sequence[float], comparisons: int) -> str:
    """Welch's t-test, with Bonferroni's correction for the rows that share the baseline."""
    if min(len(ours), len(baseline)) < 2 or not (stdev(ours) or stdev(baseline)):
        return "no spread to judge by"
    samples = [figure for x in (ours, baseline) for figure in (mean(x), stdev(x), len(x))]
    if stats.ttest_ind_from_stats(*samples, equal_var=False).pvalue * comparisons >= SIGNIFICANCE:
        return "within the spread"
    return "higher" if mean(ours) > mean(baseline) else "lower"


def markdown(paper: Paper, results: Mapping[str, Sequence[Scores]], budget: str) -> str:
    published = {**paper.ablation, **paper.others}
    published |= {sweep_row(ratio): figures for ratio, figures in paper.sweep.items()}
    baseline = next(iter(paper.ablation))
    per_class = [key for key in next(iter(results.values()))[0] if key.endswith(".ap50")]
    headings = ["Row", "Runs", *_SHARES.values(), *(k.replace(".ap", " AP") for k in per_class)]
    headings += [
        "M / GFLOPs",
        f"mAP50 against {baseline}",
        "Paper's mAP50 / mAP50-95",
        "Paper's M / GFLOPs",
    ]
    table = [headings, ["---"] * len(headings)]
    for row, runs in results.items():
        cells = [row, str(len(runs)), *(_spread(runs, key) for key in (*_SHARES, *per_class))]
        if "gflops" in runs[0]:
            parameters, gflops = (
                mean(run[key] for run in runs) for key in ("parameters", "gflops")
            )
            cells.append(f"{parameters / 1e6:.2f} / {gflops:.1f}")
        else:
            cells.append("")
        ours, theirs = (
            [run["map50"] for run in each] for each in (runs, results.get(baseline, ()))
        )
        cells.append(verdict(ours, theirs, len(results) - 1) if row != baseline and theirs else "")
        if figures := published.get(row):
            cells += ["{:.1f} / {:.1f}".format(*figures), "{2:.2f} / {3:.1f}".format(*figures)]
        table.append(cells + [""] * (len(headings) - len(cells)))

    table = [[re.sub(r"([|<\[\\])", r"\\\1", cell) for cell in cells] for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table]
    return "\n".join(
        [
            f"Per cent on the test split at 640x640: mean ± deviation over runs of {budget}.",
            "The paper's figures are from its own data, so compare differences and not levels.",
            "",
            *lines,
            "",
            "What cannot be reproduced:",
            "",
            *(f"- {reason}" for reason in paper.out_of_reach),
            "",
        ]
    )


def _spread(runs: Sequence[Scores], key: str) -> str:
    values = [100 * run[key] for run in runs]
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
