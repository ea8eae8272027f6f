"""Attacking a dataset in shards, on any number of workers, and what is stored of it."""

from p2s_fast.runs.devices import choose_device
from p2s_fast.runs.export import check_export, export
from p2s_fast.runs.jobs import Job
from p2s_fast.runs.stored import FORMAT_VERSION, Run, Summary
from p2s_fast.runs.subjects import Subject, VictimSpec
from p2s_fast.runs.teams import Team, team
from p2s_fast.runs.working import Watcher, complete

__all__ = [
    "FORMAT_VERSION",
    "Job",
    "Run",
    "Subject",
    "Summary",
    "Team",
    "VictimSpec",
    "Watcher",
    "check_export",
    "choose_device",
    "complete",
    "export",
    "team",
]
