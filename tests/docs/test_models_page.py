"""The manual's examples run, and print what it says."""

import doctest
import re

import pytest

PAGES = ("models", "values", "interactions", "rasters", "maps", "driving", "tick", "turns", "world", "errors")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_prints_what_it_shows(request, page, write_file, tmp_path, monkeypatch, capsys):
    """A block that begins `# name.py` is a file. Any other runs, and the text block after it is its output."""
    monkeypatch.chdir(tmp_path)
    text = (request.config.rootpath / "docs" / f"{page}.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL), {}
    assert blocks
    for code, shown in blocks:
        if file := re.match(r"# (\w+\.py)\n", code):
            write_file(file[1], code)
        elif not re.search("geopandas|osmnx", code):  # the tests of recipes give those their data
            exec(code, names)
            printed = capsys.readouterr().out
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
