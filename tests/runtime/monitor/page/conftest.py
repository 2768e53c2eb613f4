"""The page in a real browser. Tests see what a reader does: its text and its pixels."""

import base64
import csv
import io
import os
import re

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from benchmarks.support import chromium
from tests.runtime.conftest import eventually


class Page:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads
        self.cdp = lambda command, **fields: browser.execute_cdp_cmd(command, fields)

    def open(self, address):
        self.browser.get(address)
        eventually(lambda: self.text("#layers"))
        return self

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector, expression):
        """A JavaScript expression of `node`, for each match."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return "".join(self.all(selector, "node.checkVisibility() ? node.innerText : ''"))

    def rows(self, selector):
        """A list of names and figures, as a dict."""
        cells = self.all(f"{selector} > *", "node.textContent")
        return dict(zip(cells[::2], cells[1::2], strict=True))

    def last_tick(self):
        """That of the values under the curves."""
        return int(self.rows("#values").get("at tick", "").replace(",", "") or -1)

    def wait_for(self, selector, text):
        eventually(lambda: text in self.text(selector))

    # Settings and layers

    def field(self, name):
        return self.find(f'[id^="setting-"][id$=".{name}"]')

    def value(self, name):
        return self.field(name).get_property("value")

    def type(self, name, text, last=Keys.ENTER):
        self.field(name).send_keys(Keys.CONTROL, "a", Keys.NULL, text, last)

    def note(self, name):
        return self.text(f'[id^="note-"][id$=".{name}"]')

    def layer(self, name, part=""):
        return f'.layer[data-name="{name}"] {part}'

    def colour_by(self, layer, colouring):
        Select(self.find(self.layer(layer, "select"))).select_by_value(colouring)

    def swatches(self, layer):
        """The legend's colours, by the text beside each."""
        name = "(node.closest('label') ?? node.parentElement).textContent"
        pairs = self.all(self.layer(layer, ".swatch"), f"[{name}, node.style.background]")
        return {name: colours_in(style)[0] for name, style in pairs}

    def ramp(self, layer):
        return colours_in(self.all(self.layer(layer, ".ramp"), "node.style.background")[0])

    def ends(self, layer):
        return self.all(self.layer(layer, ".ends input"), "node.value")

    # Pixels

    def image(self, canvas):
        (address,) = self.all(canvas, "node.toDataURL()")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGBA"), int)

    def pixels(self, canvas="#scene"):
        """Indexed by row and column, with -1 where nothing opaque is drawn."""
        image = self.image(canvas)
        return np.where(image[..., 3:] == 255, image[..., :3], -1)

    def spots(self, colour, canvas="#scene"):
        """The x and y of each pixel that has a colour."""
        return np.argwhere((self.pixels(canvas) == colour).all(axis=2))[:, ::-1] + 0.5

    def middle(self, colour):
        """Of all that has a colour, once something has."""
        return eventually(lambda: len(spots := self.spots(colour)) and [spots.mean(axis=0)])[0]

    def on_screen(self, point, selector="#scene"):
        (corner,) = self.all(selector, "[node.getBoundingClientRect().x, node.getBoundingClientRect().y]")
        return {"x": corner[0] + float(point[0]), "y": corner[1] + float(point[1])}

    def mouse(self, kind, point, selector="#scene", **fields):
        self.cdp("Input.dispatchMouseEvent", type=f"mouse{kind}", **self.on_screen(point, selector), **fields)

    def click(self, point):
        for kind in ("Pressed", "Released"):
            self.mouse(kind, point, button="left", clickCount=1)

    def drag(self, start, stop, selector="#scene"):
        self.mouse("Moved", start, selector)
        self.mouse("Pressed", start, selector, button="left", clickCount=1)
        self.mouse("Moved", stop, selector, button="left", buttons=1)
        self.mouse("Released", stop, selector, button="left", clickCount=1)

    def scroll(self, point, pixels):
        self.mouse("Wheel", point, deltaX=0, deltaY=pixels)

    def touch(self, kind, *points):
        fingers = [{**self.on_screen(point), "id": index} for index, point in enumerate(points)]
        self.cdp("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=fingers)

    def download(self, button="#csv"):
        """The rows of the curves' CSV."""
        self.find(button).click()
        (path,) = eventually(lambda: [path for path in self.downloads.glob("*.csv") if path.stat().st_size])
        with path.open(newline="") as file:
            rows = list(csv.reader(file))
        path.unlink()
        return rows


def colours_in(style):
    return [tuple(map(int, each)) for each in re.findall(r"rgb\((\d+), (\d+), (\d+)\)", style)]


@pytest.fixture(scope="session")
def browser():
    if not chromium.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium and chromium-driver")
    with chromium.start() as started:
        yield started


@pytest.fixture
def page(browser, tmp_path):
    """It fails a test in which a script does, or in which the page breaks its own content policy."""
    page = Page(browser, tmp_path / "downloads")
    chromium.resize(browser, 1300, 800)
    page.cdp("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(page.downloads))
    yield page
    browser.get("about:blank")
    assert [entry["message"] for entry in browser.get_log("browser") if entry["source"] != "network"] == []
