"""Attacks on victims under one budget of passes: tuned where asked, then run for several seeds."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from p2s_fast import attacks, runs
from p2s_fast.errors import check_count
from p2s_fast.runs.describing import describe

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """A row of a table."""

    title: str
    attack: attacks.Attack
    grid: Sequence[Settings] = ()  # to choose from
    tuned_as: attacks.Attack | None = None  # takes the choice that is best for this attack
    against: str | None = None  # the row that its paired differences are from
    published: Sequence[float] | None = None  # the six metrics, in the paper's units


@dataclass(frozen=True)
class Block:
    """A table: one victim and its clouds, and others of them to tune on."""

    title: str
    name: str  # of the victim's folder
    subject: runs.Subject
    entries: Sequence[Entry]
    tuning: runs.Subject | None = None


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    chosen: Settings
    runs: list[runs.Run]  # one for each seed


@dataclass(frozen=True)
class Study:
    folder: Path
    passes: int | None  # of the victim, for each cloud; or else each attack's own steps
    seeds: int = 1
    target: int | str | None = None
    batch_size: int | None = None
    team: runs.Team = field(default_factory=runs.Team)
    watch: runs.Watcher = lambda done, total: None

    def __post_init__(self) -> None:
        check_count("the number of seeds", self.seeds)
        if self.passes is not None:
            check_count("the number of passes", self.passes, least=2)

    def run(self, blocks: Sequence[Block]) -> list[list[Outcome]]:
        """An outcome for each entry of each block. Equal runs are made once."""
        pairs = [(block, entry) for block in blocks for entry in block.entries]
        trials = [
            [self._job(block, entry.tuned_as or entry.attack, settings) for settings in entry.grid]
            for block, entry in pairs
        ]
        choices = [
            entry.grid[_best(tried)] if tried else {}
            for (_, entry), tried in zip(pairs, self._completed(trials), strict=True)
        ]
        jobs = [
            [self._job(block, entry.attack, chosen, seed) for seed in range(self.seeds)]
            for (block, entry), chosen in zip(pairs, choices, strict=True)
        ]
        outcomes = map(Outcome, (entry for _, entry in pairs), choices, self._completed(jobs))
        return [[next(outcomes) for _ in block.entries] for block in blocks]

    def _job(
        self, block: Block, attack: attacks.Attack, settings: Settings, seed: int | None = None
    ) -> runs.Job:
        """Without a seed, it is a trial on the tuning clouds."""
        # The last pass only judges the last step.
        budget: Settings = {} if self.passes is None else {"steps": self.passes - 1, "patience": 1}
        attack = replace(attack, **{**settings, **budget})
        subject = block.tuning if seed is None else block.subject
        assert subject is not None
        digest = hashlib.sha256(json.dumps(describe(attack)).encode()).hexdigest()[:8]
        name = f"{type(attack).__name__}-{digest}-{'tuning' if seed is None else f'seed{seed}'}"
        folder = self.folder / "runs" / re.sub(r"^\.|[^\w.-]", "_", block.name) / name.lower()
        return runs.Job(attack, subject, folder, self.target, seed or 0, self.batch_size)

    def _completed(self, groups: list[list[runs.Job]]) -> list[list[runs.Run]]:
        jobs = {job.folder: job for group in groups for job in group}
        done = dict(zip(jobs, runs.complete([*jobs.values()], self.team, self.watch), strict=True))
        return [[done[job.folder] for job in group] for group in groups]


def _best(trials: Sequence[runs.Run]) -> int:
    """The most successes; among equals, the least CD on the clouds that they all fooled."""
    most = max(run.summary.succeeded for run in trials)
    tied = [place for place, run in enumerate(trials) if run.summary.succeeded == most]
    shared = np.all([trials[place]["success"] for place in tied], 0)
    return min(tied, key=lambda place: float(trials[place]["cd"][shared].sum()))
