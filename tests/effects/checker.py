"""Finds the settings, fields or flags, that are accepted and do nothing.

Each setting is changed in turn, in examples that work. It passes if that changes the result of some
example, if every example warns of it or refuses it, or if docs/compatibility.md calls it a hint.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/compatibility.md"
HINTS = re.findall("`(.+?)`", re.search(r"These fields are hints(.+\n)+", PAGE.read_text())[0])


@dataclass
class Outcome:
    result: object = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)  # without the speeds, which vary


@dataclass
class Trial:
    """An example in which one setting has been changed."""

    setting: str  # such as pooling_param.pool, or -top_k
    example: str | None  # None for a block whose fields have trials of their own
    choice: str = ""  # an enum's value, whose result must differ from those of the others
    against: str | None = None  # what it is compared with, if not the unchanged example
    is_for_log: bool = False
    must_warn: bool = False  # an empty block: unless it is warned of, an example must fill it in


class Verdict(IntEnum):
    """Of all the trials of a setting, the highest verdict counts."""

    REFUSED = 0
    WARNED = 1
    SILENT = 2
    HINT = 3
    EFFECTIVE = 4


def judge(trial, before, after):
    name = trial.setting.split(".")[-1]
    if after.error:
        proves_nothing = trial.must_warn or after.error == before.error
        return Verdict.SILENT if proves_nothing else Verdict.REFUSED
    differs = after.result != before.result or (trial.is_for_log and after.log != before.log)
    if name in HINTS:
        assert not differs, f"{trial.setting} is listed as a hint, but it changes the result"
        return Verdict.HINT
    mention = re.compile(rf"\b({name.lstrip('-')}|{trial.choice or name})\b")
    warnings = [w for w in after.warnings if mention.search(w) and w not in before.warnings]
    if not differs:
        return Verdict.WARNED if warnings else Verdict.SILENT
    assert f"{name} has no effect" not in str(warnings), f"{warnings}, but the result changes"
    return Verdict.SILENT if trial.must_warn else Verdict.EFFECTIVE


def verdicts(examples, run):
    """`examples` maps each example to its trials, and `run` gives an example's outcome."""
    found = {}
    outcome_of = cache(run)
    for example, trials in examples.items():
        plain = outcome_of(example)
        assert not plain.error, f"{plain.error}, in this example:\n{example}"
        assert "no effect" not in str(plain.warnings), f"{plain.warnings}, in:\n{example}"
        assert run(example) == plain, f"this varies, so a difference proves nothing:\n{example}"
        settled = {key for key, verdict in found.items() if verdict > Verdict.SILENT}
        choices = []
        for trial in trials:
            key = f"{trial.setting} {trial.choice}".strip()
            if trial.example is None:
                found[key] = Verdict.EFFECTIVE
            elif key not in settled:
                after = outcome_of(trial.example)
                verdict = judge(trial, outcome_of(trial.against or example), after)
                if trial.choice and verdict == Verdict.EFFECTIVE:
                    if (trial.setting, after.result) in choices:
                        verdict = Verdict.SILENT
                    choices.append((trial.setting, after.result))
                found[key] = max(verdict, found.get(key, verdict))
                if verdict not in (Verdict.REFUSED, Verdict.SILENT):
                    settled.add(key)  # no need to try other values
    return found


def silent_settings(examples, run):
    return [key for key, verdict in verdicts(examples, run).items() if verdict == Verdict.SILENT]
