"""The tables of a study, and the files that hold them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from p2s_fast import attacks, files, runs
from p2s_fast.data.arrays import Array
from p2s_fast.errors import InputError
from p2s_fast.experiments import intervals, report, tables
from p2s_fast.experiments.study import Block, Entry, Outcome, Study
from p2s_fast.experiments.tables import METRICS, Cell, Estimate, Table
from p2s_fast.metrics import PAPER_UNITS

_MARK = ".p2s-study"


def victim_names(subjects: Sequence[runs.Subject]) -> list[str]:
    """Checkpoints often share a file name, and then get numbers."""
    titles = [subject.spec.title for subject in subjects]
    return [t if titles.count(t) == 1 else f"{t} {n}" for n, t in enumerate(titles, 1)]


def blocks_of(
    subjects: Sequence[runs.Subject], rivals: Mapping[str, attacks.Attack]
) -> list[Block]:
    """Every attack on every victim. Differences are from the first attack."""
    first = next(iter(rivals))
    entries = [Entry(t, a, against=None if t == first else first) for t, a in rivals.items()]
    named = zip(victim_names(subjects), subjects, strict=True)
    return [Block(name, name, subject, entries) for name, subject in named]


@contextmanager
def claimed(study: Study) -> Iterator[None]:
    """Holds a folder that is new, or an earlier study's."""

    def claim() -> None:
        lock.enter_context(files.held(study.folder))
        if files.contents(study.folder) and not (study.folder / _MARK).exists():
            raise InputError(
                f"the output must be a new or empty folder, but {study.folder} is in use"
            )
        (study.folder / _MARK).touch()

    with ExitStack() as lock:
        study.team.led(claim)
        yield


def compare(study: Study, blocks: Sequence[Block]) -> tuple[list[Table], list[list[Outcome]]]:
    """Runs what is not yet in the study's folder, and writes its tables and report there."""
    with claimed(study):
        outcomes = study.run(blocks)
        made = [t for pair in zip(blocks, outcomes, strict=True) for t in _tables(study, *pair)]
        study.team.led(lambda: _write(study, made, blocks, outcomes))
    return made, outcomes


def _write(
    study: Study, made: list[Table], blocks: Sequence[Block], outcomes: list[list[Outcome]]
) -> None:
    forms = {"md": tables.as_markdown, "csv": tables.as_csv, "tex": tables.as_latex}
    for suffix, form in forms.items():
        files.write_text(study.folder / f"tables.{suffix}", form(made))
    shown: dict[str, runs.Run] = {}
    for block, rows in zip(blocks, outcomes, strict=True):
        for row in rows:
            shown.setdefault(f"{row.entry.title} on {block.name}", row.runs[0])
    files.write_text(study.folder / "report.html", report.page(shown, made))


def _over_seeds(outcome: Outcome, name: str) -> Array:
    return np.asarray(np.mean([run[name] for run in outcome.runs], 0, dtype=float))


def _tables(study: Study, block: Block, outcomes: list[Outcome]) -> Iterator[Table]:
    everything = [run for outcome in outcomes for run in outcome.runs]
    # An attack that fooled nothing has no distortion, and does not take the others' away.
    winners = [o for o in outcomes if all(run.summary.succeeded for run in o.runs)] or outcomes
    shared = np.all([run["success"] for outcome in winners for run in outcome.runs], 0)
    values = {
        outcome.entry.title: {m: _over_seeds(outcome, m)[shared] / PAPER_UNITS[m] for m in METRICS}
        for outcome in outcomes
    }
    first, tuned = everything[0].summary, any(outcome.chosen for outcome in outcomes)
    rows = [_row(outcome, values[outcome.entry.title], tuned) for outcome in outcomes]
    note = (
        f"{first.clouds} clouds, of which the victim has {first.correct} right. At most "
        f"{study.passes} passes a cloud, and {study.seeds} seed{'s' * (study.seeds > 1)}. "
        f"Distortion is over the {shared.sum()} clouds that "
        f"{'every attack' if len(winners) == len(outcomes) else 'every attack with any success'} "
        "fooled. Intervals are 95%."
    )
    if any(entry.published for entry in block.entries):
        note += " The paper's values are in brackets."
    remarks = dict.fromkeys(remark for run in everything for remark in run.summary.remarks)
    yield Table(block.title, rows, note + "".join(f" Note: {remark}." for remark in remarks))

    differences: list[dict[str, Cell]] = [
        {
            "attack": entry.title,
            "against": entry.against,
            **{
                f"{title} (%)": intervals.change(values[entry.title][m], values[entry.against][m])
                for m, title in METRICS.items()
            },
        }
        for entry in block.entries
        if entry.against
    ]
    if differences:
        yield Table(f"{block.title}: differences, paired by cloud", differences)


def _row(outcome: Outcome, values: Mapping[str, Array], tuned: bool) -> dict[str, Cell]:
    entry, summaries = outcome.entry, [run.summary for run in outcome.runs]
    tries = _over_seeds(outcome, "attacked")
    attacked = max(1, sum(summary.attacked for summary in summaries))
    row: dict[str, Cell] = {"attack": entry.title}
    row["success (%)"] = intervals.percentage(
        _over_seeds(outcome, "success")[tries > 0] / tries[tries > 0]
    )
    for place, name in enumerate(METRICS):
        paper = entry.published[place] if entry.published else None
        row[tables.metric_title(name)] = intervals.mean(values[name], paper)
    row["passes"] = Estimate(sum(summary.passes for summary in summaries) / attacked, digits=0)
    row["s / cloud"] = Estimate(sum(summary.seconds for summary in summaries) / attacked, digits=3)
    if tuned:
        row["settings"] = ", ".join(f"{name} {value}" for name, value in outcome.chosen.items())
    return row
