"""The page of a `tickfence run`: its fields, its buttons, and what it says when the run or the connection ends."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from benchmarks.support import chromium
from tests.conftest import ROOT
from tests.runtime.conftest import WALK, eventually
from tickfence import World
from tickfence.runtime.control import client

pytestmark = pytest.mark.long

ENDINGS = """
from tickfence import every


class Plan(Params):
    ending: int = 0


@every(1)
def end(world: World, plan: Plan) -> None:
    if plan.ending and world.tick % 10 == 0:
        if plan.ending == 2:
            raise ValueError("<b>boom</b>")
        world.stop()
"""


@pytest.fixture
def run(launch, page):
    run = launch("--view", workers=1)
    page.open(run.address())
    return run


def wait_for_state(page, state):
    eventually(lambda: page.text("#state") == state)


def wait_for_later_ticks(page):
    for _ in range(2):
        shown = page.text("#tick")
        eventually(lambda shown=shown: page.text("#tick") != shown)


def stride_of(run):
    return run.ask("status")["params"]["Settings.stride"]


def set_network(page, offline=False, latency=0):
    page.cdp("Network.enable")
    speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
    page.cdp("Network.emulateNetworkConditions", offline=offline, latency=latency, **speeds)


@pytest.fixture
def network(page):
    yield lambda **conditions: set_network(page, **conditions)
    set_network(page)


def test_the_swarms_survive_nan_and_infinity(launch, page):
    run = launch("--view", "--set", "midges=2000", model=ROOT / "examples" / "swarms.py")
    page.open(run.address())
    for text, reason in (("nan", "NaN is not a number"), ("inf", "Infinity"), ("-1e999", "Infinity")):
        page.type("jitter", text)
        eventually(lambda reason=reason: reason in page.note("jitter"))
        assert run.later()["params"]["Settings.jitter"] == "0.35"
    run.stop()


def test_a_field_sends_what_is_entered_and_not_what_is_escaped(run, page):
    page.type("stride", "4")
    eventually(lambda: page.rows("#values").get("strides") == "800")
    page.type("stride", "7", Keys.ESCAPE)
    page.find("h1").click()
    wait_for_later_ticks(page)
    assert page.value("stride") == stride_of(run) == "4"
    page.type("stride", "5", Keys.TAB)
    eventually(lambda: stride_of(run) == "5")

    page.type("stride", "0")  # the tick divides by it
    eventually(lambda: "is taken back" in page.note("stride") and page.value("stride") == "5")


def test_a_refusal_keeps_its_reason_until_the_true_value_returns(run, page):
    page.find("#pause").click()
    page.type("stride", "abc")
    eventually(lambda: "is of type int" in page.note("stride"))
    page.find("#pause").click()
    wait_for_later_ticks(page)
    assert (page.value("stride"), "is of type int" in page.note("stride")) == ("abc", True)
    page.field("stride").send_keys(Keys.ESCAPE)
    assert (page.value("stride"), page.note("stride")) == ("1", "")


def test_a_field_with_the_cursor_follows_the_world_unless_it_is_being_edited(run, page, tickfence):
    page.field("stride").click()
    tickfence("set", "w", "stride=6")
    eventually(lambda: page.value("stride") == "6")
    page.type("stride", "1", "2")
    run.ask("set", settings={"stride": "8"})
    wait_for_later_ticks(page)
    assert page.value("stride") == "12"


def test_on_a_phone_a_refusal_is_in_sight_under_its_field(run, page):
    chromium.resize(page.browser, 390, 600, is_phone=True)
    eventually(lambda: page.last_tick() > 0)  # the curves come last, and move the fields below them
    page.type("moving", "perhaps")
    eventually(lambda: "Write true or false" in page.note("moving"))
    field, note = page.all('[id$=".moving"]', "node.getBoundingClientRect().toJSON()")
    assert page.find("header").size["height"] <= field["top"] < field["bottom"] <= note["top"] < field["bottom"] + 10
    assert note["bottom"] <= 600


@pytest.mark.parametrize("latency", [0, 300])
def test_two_quick_clicks_on_pause_leave_it_running(run, page, network, latency):
    network(latency=latency)
    ActionChains(page.browser, 0).click(page.find("#pause")).pause(0.2).click().perform()
    assert [next(run.process.stderr).split()[-1] for _ in range(2)] == ["paused.", "resumed."]
    wait_for_later_ticks(page)
    assert page.text("#state") == run.later()["state"] == "running"


def test_a_paused_world_goes_on_by_one_tick_for_each_click(run, page):
    assert not page.find("#step").is_enabled()
    page.find("#pause").click()
    tick = eventually(lambda: (status := run.ask("status"))["state"] == "paused" and status)["tick"]
    for _ in range(3):
        page.find("#step").click()
    eventually(lambda: page.text("#tick") == f"{tick + 3:,}" and page.last_tick() == tick + 3)
    assert page.text("#state") == "paused"
    assert run.stop()["ticks"] == tick + 3


def test_the_page_shows_and_sets_the_pace(run, page):
    pace = Select(page.find("#hz"))
    assert pace.first_selected_option.text == "20 Hz"
    pace.select_by_visible_text("Full speed")
    eventually(lambda: "hz" not in run.ask("status"))
    pace.select_by_visible_text("5 Hz")
    eventually(lambda: run.ask("status").get("hz") == 5)
    assert run.stop()["hz"] == 5


def test_the_fence_has_a_row_with_its_phases_under_it(run, page):
    page.find("#pause").click()
    status = eventually(lambda: (status := run.ask("status"))["state"] == "paused" and status)
    eventually(lambda: page.text("#tick") == f"{status['tick']:,}")
    cells = page.all("#timings > *", "[node.textContent, parseInt(getComputedStyle(node).paddingLeft)]")
    indents = dict(cells[3::3])
    medians = {name: ms for name, (ms, _) in zip(indents, cells[4::3], strict=True)}
    outside = ["survey", "repack", "waiting", "retries", "dispatch"]
    assert list(indents)[:8] == ["tick", "walk", *outside, "fence"]
    assert set(list(indents)[8:]) == status["phases"].keys() - {*outside}
    assert indents["tick"] < indents["walk"] == indents["fence"] < indents["migrate"]
    assert float(medians["fence"]) == pytest.approx(status["fence_ms"]["p50"], abs=0.00051)
    assert f"{status['serial_share']:.1%}, is the part of a tick in turns" in page.text("#meaning")
    assert (page.pixels("#chart") >= 0).any()


def test_it_reconnects_and_has_missed_no_tick(run, page, network):
    network(offline=True)
    wait_for_state(page, "reconnecting")
    assert not page.find("#pause").is_enabled()
    lost_until = run.later()["tick"]
    network(offline=False)
    wait_for_state(page, "running")
    eventually(lambda: page.last_tick() > lost_until)
    ticks = [int(row[0]) for row in page.download()[1:]]
    assert ticks == list(range(1, len(ticks) + 1))
    assert page.text("#notes") == ""
    run.stop()
    wait_for_state(page, "stopped")


@pytest.mark.parametrize("server", ["run", "view"])
def test_a_suspended_world_is_not_answering_and_a_killed_one_is_gone(launch, start_python, page, server):
    run = launch(*["--view"] * (server == "run"))
    printed = run.address() if server == "run" else start_python("-m", "tickfence", "view", "w").stdout.readline()
    page.open(re.search(r"http://\S+", printed)[0])
    run.process.send_signal(signal.SIGSTOP)
    wait_for_state(page, "not answering")
    assert "ticks/s" not in page.text("header")
    run.process.send_signal(signal.SIGCONT)
    wait_for_state(page, "running")
    run.process.kill()
    eventually(lambda: page.text("#state") in ("reconnecting", "ended"))
    assert not page.field("stride").is_enabled()


@pytest.mark.parametrize("ending", ["finished", "stopped", "interrupted", "failed"])
def test_the_end_of_a_run_shows_which_it_was_with_the_final_figures(launch, page, write_file, ending):
    run = launch("--view", model=write_file("model.py", WALK.read_text() + ENDINGS))
    page.open(run.address())
    if ending == "stopped":
        run.ask("stop")
    elif ending == "interrupted":
        run.process.send_signal(signal.SIGINT)
    else:  # a change that fails the very next tick would be taken back
        run.ask("pause")
        while (tick := run.ask("status")["tick"]) % 10 == 9:
            run.ask("step")
            eventually(lambda tick=tick: run.ask("status")["tick"] > tick)
        run.ask("set", settings={"ending": "2" if ending == "failed" else "1"})
        run.ask("resume")
    output, errors = run.process.communicate()
    tick = int(re.search(r"after tick (\d+)", errors)[1]) + 1 if ending == "failed" else json.loads(output)["ticks"]
    wait_for_state(page, "stopped" if ending == "interrupted" else ending)
    assert int(page.text("#tick").replace(",", "")) == page.last_tick() == int(page.download()[-1][0]) == tick
    assert ("ValueError: <b>boom</b>" in page.text("#notes")) == (ending == "failed")
    assert "ticks/s" not in page.text("header")
    assert page.all(":is(header, #legend, #settings) :is(button, input, select):enabled", "node.ariaLabel") == [
        "Dismiss"
    ]


def test_the_page_of_a_world_that_its_program_closes_says_so(new_world, page):
    world = new_world()
    page.open(world.view())
    wait_for_state(page, "idle")
    world.step(3)
    world.close()
    wait_for_state(page, "closed")
    assert page.text("#tick") == "3"


@pytest.mark.parametrize(("query", "reason"), [("", "The token is missing"), ("?token=x", "The token is wrong")])
def test_without_the_token_it_says_so_and_shows_nothing(new_world, page, query, reason):
    page.browser.get(new_world().view().partition("?")[0] + query)
    page.wait_for("#notes", reason)
    assert (page.text("#state"), page.text("#panels"), page.find("#pause").is_enabled()) == ("no access", "", False)


def test_half_a_number_is_not_sent_when_a_module_brings_more_parameters(run, page, write_file):
    page.type("drift", "0.", ",")
    more = "from tickfence import *\nclass Weather(Params):\n    wind: float = 1.0\n"
    run.ask("submit", path=str(write_file("weather.py", more + "@every(1)\ndef blow(world: World, p: Weather): pass")))
    eventually(lambda: page.all('[id="setting-Weather.wind"]', "node.value") == ["1.0"])
    assert (page.value("drift"), run.later()["params"]["Settings.drift"]) == ("0.,", "0.3,0.1")
    ActionChains(page.browser).send_keys("2", Keys.ENTER).perform()  # it still has the focus
    eventually(lambda: run.ask("status")["params"]["Settings.drift"] == "0.0,2.0")


@pytest.mark.parametrize("halt", ["stop", "suspend"])
def test_unsent_text_gives_way_to_the_worlds_value_when_the_run_halts(run, page, halt):
    page.type("stride", "7", "7")
    run.stop() if halt == "stop" else run.process.send_signal(signal.SIGSTOP)
    eventually(lambda: page.value("stride") == "1")


def test_enter_sends_again_what_an_idle_world_refused(page):
    with World.load(WALK, workers=0) as world:
        page.open(world.view())
        page.type("stride", "4")
        eventually(lambda: page.note("stride"))
        with ThreadPoolExecutor(1) as thread:
            stepping = thread.submit(world.step, 10**9)
            wait_for_state(page, "running")
            page.field("stride").send_keys(Keys.ENTER)
            eventually(lambda: page.rows("#values").get("strides") == "800" and not page.note("stride"))
            client.ask(*client.running(), "stop")
            stepping.result()


def test_a_module_that_does_not_compile_is_listed_with_the_reason(run, page, tickfence, write_file):
    source = WALK.read_text().partition("def grid")[0] + "@system\ndef grow(me: Walker):\n    me.{} += 1\n"
    assert tickfence("submit", "w", write_file("more.py", source.format("height"))).returncode
    page.wait_for("#modules", "height")
    assert page.all("#modules > span", "node.textContent") == ["walk", "running", "more", "refused"]
    assert not tickfence("submit", "w", write_file("more.py", source.format("age"))).returncode
    eventually(lambda: not page.text("#notes"))
    assert page.rows("#modules") == {"walk": "running", "more": "running"}


def test_on_a_phone_each_note_can_be_dismissed(run, page, tickfence, write_file):
    chromium.resize(page.browser, 390, 600, is_phone=True)
    for name in ("one", "two"):
        tickfence("submit", "w", write_file(f"{name}.py", "("))
    page.wait_for("#notes", "two was refused")
    for left in (1, 0):
        page.find("#notes button").click()
        wait_for_later_ticks(page)
        assert len(page.all("#notes .note", "1")) == left
    assert page.find("#notes").size["height"] == 0
