"""Our results beside a paper's, with no ranking that the spread over seeds does not support."""

import re
from collections.abc import Mapping, Sequence
from statistics import mean, stdev

from scipy import stats

from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.offline.reproduction.experiments import Scores, sweep_row
from insulator_detector.offline.reproduction.published import Paper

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
    shares = _SHARES | {key: _escaped(key.replace(".ap", " AP")) for key in per_class}
    rows = []
    for name, runs in results.items():
        ours, theirs = (
            [run["map50"] for run in each] for each in (runs, results.get(baseline, ()))
        )
        is_judged, figures = name != baseline and theirs, published.get(name)
        rows.append(
            {
                "Row": _escaped(name),
                "Runs": str(len(runs)),
                **{heading: _spread(runs, key) for key, heading in shares.items()},
                "M / GFLOPs": _size(runs),
                f"mAP50 against {baseline}": (
                    verdict(ours, theirs, len(results) - 1) if is_judged else ""
                ),
                "Paper's mAP50 / mAP50-95": "{:.1f} / {:.1f}".format(*figures) if figures else "",
                "Paper's M / GFLOPs": "{2:.2f} / {3:.1f}".format(*figures) if figures else "",
            }
        )
    return "\n".join(
        [
            f"Per cent on the test split at 640x640: mean ± deviation over runs of {budget}.",
            "The paper's figures are from its own data, so compare differences and not levels.",
            *markdown_table(rows),
            "What cannot be reproduced:",
            "",
            *(f"- {reason}" for reason in paper.out_of_reach),
            "",
        ]
    )


def _escaped(text: str) -> str:
    return re.sub(r"([|<\[\\])", r"\\\1", text)


def _size(runs: Sequence[Scores]) -> str:
    if "gflops" not in runs[0]:
        return ""
    parameters, gflops = (mean(run[key] for run in runs) for key in ("parameters", "gflops"))
    return f"{parameters / 1e6:.2f} / {gflops:.1f}"


def _spread(runs: Sequence[Scores], key: str) -> str:
    values = [100 * run[key] for run in runs]
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
