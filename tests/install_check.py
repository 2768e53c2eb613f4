"""Install the last commit as users would, and run it in awkward places: `python -m tests.install_check [PYTHON ...]`.

It needs a package index, and `unshare` for a mount namespace of its own. Run as root, it drops to the user `nobody`,
who must be able to read each PYTHON.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
NOBODY = "65534"
OLDEST_PYTHON = "3.11"  # the oldest libraries have no wheels for the newest
# More than 64 MB of shared memory.
LARGE_FLOCK = ("--set", "count=1500000", "--set", "size=1225", "--ticks", "3", "--json")
LOOK = """
import urllib.request
from tickfence import World
with World.load("model.py") as world:
    world.step(3)
    world.show().save("model.png")
    urllib.request.urlopen(world.view().replace("?", "uplot/LICENSE?"))
"""


def call(*command: Any, cwd: Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    ours = ("PYTHONPATH", "TICKFENCE_CACHE", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
    environment = {
        name: value for name, value in os.environ.items() if name not in ours and not name.startswith("OTEL_")
    }
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode != status or "Traceback" in done.stderr:
        sys.exit(f"`{shlex.join(done.args)}` ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def install(python: str, folder: Path, *sources: Any) -> Path:
    """Into an empty environment, where the starter model must then run, save, resume and sweep."""
    folder.mkdir()
    call(python, "-m", "venv", "env", cwd=folder)
    call(folder / "env/bin/pip", "install", *sources, cwd=folder)
    tickfence = folder / "env/bin/tickfence"
    call(tickfence, "new", "model.py", cwd=folder)
    call(tickfence, "run", "model.py", "--ticks", 10, "--checkpoint", "run.ckpt", cwd=folder)
    resumed = call(tickfence, "run", "model.py", "--ticks", 20, "--resume", "run.ckpt", "--json", cwd=folder)
    call(tickfence, "sweep", "model.py", "--ticks", 20, "--out", "runs.csv", cwd=folder)
    assert json.loads(resumed.stdout)["digest"] in (folder / "runs.csv").read_text()
    return tickfence


def confined(folder: Path, *command: Any, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Not as root, with a read-only home, a /dev/shm of 64 MB, and 1 MB of disk in `small`."""
    for name in ("home", "small"):
        (folder / name).mkdir(exist_ok=True)
    mounts = {"/dev/shm": "size=64m", "home": "ro", "small": "size=1m"}
    script = " && ".join([*(f"mount -t tmpfs -o {how} tmpfs {at}" for at, how in mounts.items()), 'exec "$@"'])
    if os.getuid() == 0:
        enter, drop = [], ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
    else:
        enter, drop = ["--map-root-user"], ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
    inside = [*drop, "env", f"HOME={folder / 'home'}", *command]
    return call("unshare", *enter, "--mount", "sh", "-c", script, "sh", *inside, cwd=folder, status=status)


def floors() -> list[str]:
    """Each requirement of the core, `data`, `monitor` and `plot`, pinned to the oldest version that it allows."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["data"], *extras["monitor"], *extras["plot"]]
    assert all(">=" in requirement for requirement in wanted), wanted
    return [requirement.partition(",")[0].replace(">=", "==") for requirement in wanted]


def check_floors(python: str, folder: Path, wheel: Path) -> None:
    tickfence = install(python, folder, "--only-binary", ":all:", wheel, *floors())
    for command in ((), ("run",), ("sweep",), ("set",)):
        assert "Usage" in call(tickfence, *command, "--help", cwd=folder).stdout
    run = (tickfence, "run", "model.py", "--ticks", 3, "--json")
    call(*run, "--record", "out", "--checkpoint", "short.ckpt", "--checkpoint-every", 2, "--metrics", 0, cwd=folder)
    call(*run, "--record", "out", "--resume", "short.ckpt", "--ticks", 5, cwd=folder)
    (folder / "people.csv").write_text("x;y;knows\n1,5;2;true\n3;4;false\n")
    loaded = call(*run, "--set", "count=10", "--load", "Person=people.csv", "--load", "Person=out", cwd=folder)
    assert json.loads(loaded.stdout)["entities"] == 10 + 2 + 10_000
    call(tickfence, "sweep", "model.py", "--ticks", 2, "--out", "runs.parquet", cwd=folder)
    call(folder / "env/bin/python", "-c", LOOK, cwd=folder)


def check(python: str, folder: Path) -> None:
    print(version := call(python, "--version", cwd=folder).stdout.strip(), flush=True)
    call("git", "clone", ROOT, "source", cwd=folder)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "./source", cwd=folder)
    flock = (folder / "source/examples/flock.py").rename(folder / "flock.py")
    install(python, folder / "from-git", f"git+file://{folder / 'source'}")
    print("  from git+file://: new, run, resume and sweep work", flush=True)
    tickfence = install(python, folder / "from-wheel", next(folder.glob("*.whl")))
    print("  from a wheel: new, run, resume and sweep work", flush=True)
    if version.startswith(f"Python {OLDEST_PYTHON}."):
        check_floors(python, folder / "floors", next(folder.glob("*.whl")))
        print("  with the oldest libraries allowed: those, --help, data, metrics and pictures work", flush=True)
    else:
        print(f"  the oldest libraries allowed are not tried: give Python {OLDEST_PYTHON} for that", flush=True)

    workers = 4 * len(os.sched_getaffinity(0))
    usual = json.loads(call(tickfence, "run", flock, *LARGE_FLOCK, cwd=folder).stdout)
    awkward = json.loads(confined(folder, tickfence, "run", flock, *LARGE_FLOCK, "--workers", workers).stdout)
    assert confined(folder, "id", "-u").stdout.strip() == NOBODY and awkward["digest"] == usual["digest"]
    print(f"  as nobody, with a read-only home, a 64 MB /dev/shm and {workers} workers: the same flock", flush=True)
    saving = ("--ticks", 2, "--checkpoint", "small/run.ckpt", "--checkpoint-every", 1)
    full = confined(folder, tickfence, "run", flock, *saving, status=1).stderr
    assert full.count("The run goes on") == 2 and "No space left" in full, full
    print("  with a full disk: a warning for each save, and the run goes on", flush=True)


def main() -> None:
    for python in sys.argv[1:] or [sys.executable]:
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o755)
            check(python, Path(folder))


if __name__ == "__main__":
    main()
