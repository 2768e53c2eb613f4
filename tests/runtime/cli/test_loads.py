"""The text of `--load-option`."""

import pytest

from tickfence import ConfigError
from tickfence.runtime.cli.loads import loads_of


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["columns=x,y,,size"], {"columns": ["x", "y", "", "size"]}),
        (["columns=lon=x", "columns=lat:y,note:"], {"columns": {"lon": "x", "lat": "y", "note": ""}}),
        (['columns={"east, m": "x"}'], {"columns": {"east, m": "x"}}),
        (["Deer.skip-rows=2", "skip_rows=1", "delimiter=\\t"], {"skip_rows": 2, "delimiter": "\t"}),
        (["delimiter= "], {"delimiter": " "}),
    ],
)
def test_options_become_arguments(options, expected):
    assert loads_of(["Deer=herd=9/a.csv"], options) == [("Deer", "herd=9/a.csv", expected)]


@pytest.mark.parametrize(
    ("loads", "option", "message"),
    [
        ([], "decimal=,", "Add --load"),
        (["Deer=a"], "decimal", "not KEY=VALUE"),
        (["Deer=a"], "skiprows=1", "Did you mean 'skip_rows'"),
        (["Deer=a"], "skip_rows=two", "whole number"),
        (["Deer=a"], "Wolf.decimal=,", "no --load Wolf"),
        (["Deer=a"], "columns=lon:x,y", "is not like"),
        (["Deer=a"], "columns={lon}", "is not like"),
    ],
)
def test_a_slip_is_refused(loads, option, message):
    with pytest.raises(ConfigError, match=message):
        loads_of(loads, [option])
