import itertools
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tensorlet.cli.page import layout
from tensorlet.formats import protos

HOSTILE = "<script>document.title='ran'</script><img src=x>\"&"
GROUP_BLUE = (0xE5, 0xED, 0xFF)


def write_chain(names):
    graph, before = protos.GraphDef(), "x"
    graph.node.add(name="x", op="Placeholder", attr={"dtype": {"type": 1}})
    for name in names:
        before = graph.node.add(name=name, op="Relu", input=[before], attr={"T": {"type": 1}}).name
    Path("model.pb").write_bytes(graph.SerializeToString())


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.boxes, self.text = set(), set(), {}, ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links.update(value for name, value in attributes.items() if name in ("href", "src"))
        if tag == "section":
            self.boxes[attributes["id"]] = self.current = []
        if tag == "g":
            self.current.append(attributes["class"])

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("pattern", ["block{}/layer{}/relu", "stage{}_unit{}", "n{}x{}"])
def test_a_large_graph_is_folded_and_loses_nothing(command, pattern):
    write_chain(pattern.format(*pair) for pair in itertools.product(range(20), range(50)))
    assert command("inspect", "model.pb", "--html", "page.html")[0] == 0
    page = Parsed(Path("page.html").read_text())
    assert max(map(len, page.boxes.values())) <= 32
    assert sum(boxes.count("op") for boxes in page.boxes.values()) == 1000
    assert page.links == {f"#{name}" for name in page.boxes}


def test_calls_and_loops_are_opened(command, old, echo):
    for model, op in ((old / "export", "LookupTableFindV2"), (echo, "ParseExampleV2")):
        assert command("inspect", model, "--html", "page.html")[0] == 0
        assert op in Parsed(Path("page.html").read_text().partition("<main>")[2]).text


def test_boxes_never_overlap():
    generator = np.random.default_rng(0)
    for _ in range(20):
        widths = generator.uniform(40, 200, 20).tolist()
        edges = [(a, b) for a, b in generator.integers(0, 20, (30, 2)).tolist() if a != b]
        boxes, routes, _ = layout.place(widths, edges)
        for (a, (x, row)), (b, (y, other)) in itertools.combinations(enumerate(boxes), 2):
            assert row != other or abs(x - y) > (widths[a] + widths[b]) / 2
        assert all(boxes[upper][1] < boxes[lower][1] for upper, lower in routes)


@pytest.fixture
def hostile_page(command):
    write_chain(f"{scope}/{name}" for scope in (HOSTILE.replace("/", ""), "b") for name in ("first", HOSTILE))
    assert command("inspect", "model.pb", "--html", "page.html")[0] == 0
    return Path("page.html").absolute()


def test_names_stay_text(hostile_page):
    page = Parsed(hostile_page.read_text())
    assert HOSTILE in page.text and not page.tags & {"script", "img"}
    assert all(link.startswith("#") for link in page.links)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_opens_a_scope(hostile_page):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync user-data-dir=profile window-size=1200,700 screenshot=shot.png dump-dom"
    flags += " no-sandbox" * (os.geteuid() == 0)

    def blue_pixels(anchor):
        words = ["chromium", *(f"--{flag}" for flag in flags.split()), hostile_page.as_uri() + anchor]
        shown = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
        assert re.search("<title>(.*?)</title>", shown)[1] == "model.pb"
        picture = np.asarray(Image.open("shot.png").convert("RGB"))[:, 500:]
        return (picture == GROUP_BLUE).all(-1).sum(), len(np.unique(picture))

    (folded, _), (opened, shades) = blue_pixels(""), blue_pixels("#g0-2")
    assert folded > 5000 and opened < 100 and shades > 50
