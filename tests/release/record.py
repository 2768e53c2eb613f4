"""How the data and samples in `d69f90f/` were made: `python -m tests.release.record NEW_FOLDER`, at that commit."""

import inspect
import json
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import tickfence
from tests.release import observe
from tests.release.observe import HARBOUR, SWEEP, command, run
from tickfence import World

EXAMPLES = {
    "bullets": {"count": 1_000, "size": 400.0, "ships": 10, "walls": 10},
    "epidemic": {"count": 3_000, "size": 45.0},
    "forest_fire": {"size": 70, "density": 0.7},
    "planet": {"players": 1_000, "creatures": 10_000, "townspeople": 2_000, "structures": 5_000},
    "schelling": {"size": 60},
    "swarms": {"midges": 3_000, "turnover": 0.01},
    "wolf_sheep": {"size": 60, "sheep": 900, "wolves": 0},
}


def as_text(value, indent=""):
    """JSON with a line for each key, and lists filled to the line's width."""
    if isinstance(value, dict) and value:
        inner = indent + "  "
        lines = [f"{inner}{json.dumps(key)}: {as_text(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if not isinstance(value, set | list):
        return json.dumps(value)
    text = json.dumps(sorted(value) if isinstance(value, set) else value)
    return f"\n{indent}    ".join(textwrap.wrap(text, 90, break_long_words=False, break_on_hyphens=False))


def python_names():
    found = {"names": tickfence.__all__, "bases": {}, "attributes": {}, "signatures": {}}
    for name in tickfence.__all__:
        value = getattr(tickfence, name)
        if name in ("f32", "i32", "u8"):
            continue
        if name.endswith("Error"):
            found["bases"][name] = [base.__name__ for base in value.__mro__[1:-2]]
            continue
        if name not in ("Archetype", "Context"):  # which a program never calls
            found["signatures"][name] = observe.signature_of(value)
        for member in sorted({*dir(value), *getattr(value, "__dataclass_fields__", ())}):
            if member.startswith("_"):
                continue
            if inspect.isroutine(method := getattr(value, member, None)):
                found["signatures"][f"{name}.{member}"] = observe.signature_of(method)
            else:
                found["attributes"].setdefault(name, []).append(member)
    return found


def commands(folder):
    names = re.findall(r"(?m)^  ([a-z]+)  ", command(folder, "--help"))
    return {name: observe.flags_of(folder, name) for name in ("", *names)}


def keys(folder):
    result = run(folder, HARBOUR, "--ticks", 3, "--workers", 0, "--hz", 100, "--trace", "trace.json")
    found = {"report": observe.report_keys(), "run --json": observe.keys_of(result)}
    found["run --trace"] = observe.trace_keys(folder / "trace.json")
    with observe.live_harbour(folder) as live:
        found |= {name: answer(live) for name, answer in observe.ANSWERS.items()}
    others = ("Pier.", "Fish.", "Logbook.")  # the boats' counters stand for every archetype's
    return {
        output: {group: {name for name in names if not name.startswith(others)} for group, names in groups.items()}
        for output, groups in found.items()
    }


def samples(folder, out):
    """The recording goes on for four ticks after the checkpoint, as that of a killed run does."""
    shutil.copy(HARBOUR, folder)
    flags = ("harbour.py", "--workers", 0, "--record", "recording", "--every", 4)
    settings = ("--set", "reach=4", "--set", "current=0.5,0", "--set", "label=saved", "--set", "grid.budget_ms=2")
    run(folder, *flags, *settings, "--seed", 7, "--ticks", 12, "--checkpoint", "harbour.ckpt")
    run(folder, *flags, "--ticks", 16, "--resume", "harbour.ckpt")
    shutil.copytree(folder / "recording", out / "recording")
    for table in ("sweep.csv", "sweep.parquet"):
        command(folder, "sweep", "harbour.py", *SWEEP, "--seeds", 2, "--out", table)
    for name in ("harbour.ckpt", "sweep.csv", "sweep.parquet"):
        shutil.copy(folder / name, out)

    found = {}
    params = {"reach": 4, "current": (0.5, 0), "label": "saved", "grid.budget_ms": 2}
    with World.load(HARBOUR, params=params, seed=7, workers=0) as world:  # a twin that was never saved
        for name in ("saved", "continued"):
            world.step(12)
            found[name] = observe.state_of(world)
    command(folder, "sweep", "harbour.py", *SWEEP, "--seeds", 3, "--out", "sweep.parquet")
    found["sweep of three seeds"] = observe.columns_of(folder / "sweep.parquet")["digest: string"]
    return found


def main(out):
    out.mkdir()
    digests = {name: {"params": p, "digest": observe.digest_of(name, p, 0)} for name, p in EXAMPLES.items()}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found = {"commands": commands(folder), "keys": keys(folder), "stored": samples(folder, out)}
    for name, value in {"python": python_names(), "digests": digests, **found}.items():
        (out / f"{name}.json").write_text(as_text(value) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
