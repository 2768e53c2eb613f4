import json
import re
import shlex

import pytest
from PIL import Image

from benchmarks.support import results
from tests.conftest import ROOT

README = (ROOT / "README.md").read_text()


def test_the_readme_s_model_runs_from_a_terminal_and_from_a_script(write_file, run_python):
    model, script = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    write_file("walkers.py", model)
    command = shlex.split(re.search(r"^tickfence run walkers.*", README, re.MULTILINE)[0])
    summary = json.loads(run_python("-m", *command, "--json").stdout)
    assert (summary["ticks"], list(summary["systems"])) == (500, ["make_room"])
    printed = run_python(write_file("script.py", script)).stdout
    # At this density a walker starts with 3.5 neighbours, and making room leaves it fewer.
    assert 0 < float(printed.split()[-1]) < 3.5


def test_every_link_in_the_readme_and_the_docs_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_tables_of_speed_are_those_of_the_file_of_results():
    for page in results.PAGES:
        text = page.read_text()
        assert "<!-- results: headline -->\n| family" in text
        assert results.with_tables(text, with_range=page.name != "README.md") == text


@pytest.mark.long
def test_the_readme_s_command_makes_its_film(run_python, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert (
        run_python("-m", *shlex.split(re.search(r"^tickfence run .*--film.*", README, re.MULTILINE)[0])).returncode == 0
    )
    with Image.open(tmp_path / "film.gif") as made, Image.open(ROOT / "docs" / "film.gif") as shown:
        assert (made.size, made.n_frames) == (shown.size, pytest.approx(shown.n_frames, rel=0.2))


def test_another_system_is_sent_to_the_page_on_installing(run_python):
    assert "docs/install.md" in run_python("-c", "import sys; sys.platform = 'darwin'; import tickfence").stderr
