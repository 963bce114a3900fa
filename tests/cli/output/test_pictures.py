"""topo, plan and audit as SVG and HTML."""

import itertools
import os
import re
import shlex
from html.parser import HTMLParser
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from support.jobs import CPUS, needs_two_cpus
from support.program import EXAMPLES, ROOT, files_in, ids, shared_files

SVG = "{http://www.w3.org/2000/svg}"
EDGE = ["--machine", EXAMPLES / "edge.yaml"]
RAN = ["--machine", EXAMPLES / "ran.yaml"]
FUNCTION = ["--cpus", 8, "--hugepages", "1Gi=32Gi", "--device", "vf=1"]
SPLIT_POLICY = ["--policy", "cpu=single-numa-node,memory=single-numa-node,vf=best-effort"]
HOSTS = [path for path in files_in(EXAMPLES, "*.yaml") if path.stem != "campus"]
HOSTS += shared_files("machines/real/*.xml")
SHAPES = {"svg", "style", "defs", "pattern", "path", "rect", "g", "title", "text", "polyline", "circle"}
PAGE = {"html", "meta", "figure", "h2", "details", "summary", "b", "bdi", "pre"}


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, rect):
        x, y, width, height = (int(rect.get(key, 0)) for key in ("x", "y", "width", "height"))
        return cls(x, y, x + width, y + height)

    def holds(self, other):
        return self.has(other.left, other.top) and self.has(other.right, other.bottom)

    def has(self, x, y):
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def overlaps(self, other):
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Picture:
    def __init__(self, text):
        self.root = ElementTree.fromstring(text)
        self.words = [element.text for element in self.root.iter(f"{SVG}text")]
        groups = [group for group in self.root.iter(f"{SVG}g") if group.find(f"{SVG}title") is not None]
        self.groups = {group.findtext(f"{SVG}title"): group for group in groups}
        self.tips = [group.findtext(f"{SVG}title") for group in groups]

    def box(self, tip):
        return Box.of(self.groups[tip].find(f"{SVG}rect"))

    def colour(self, tip):
        return self.groups[tip].find(f"{SVG}rect").get("class")

    def cpus(self, state):
        return {int(found[1]) for tip in self.tips if (found := re.fullmatch(rf"CPU (\d+): {re.escape(state)}", tip))}

    def shapes(self, kind):
        return [element for element in self.root.iter() if element.get("class") == kind]

    def frames(self, kind):
        """By title, which follows its frame."""
        pairs = itertools.pairwise(self.root.iter())
        return {title.text: Box.of(rect) for rect, title in pairs if rect.get("class") == kind}

    def links(self):
        """The two ends of each."""
        lines = [line.get("points").split() for line in self.shapes("link")]
        return [[tuple(map(int, line[end].split(","))) for end in (0, -1)] for line in lines]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def draw(berth, *arguments, **options):
    return Picture(berth.run(*arguments, "--format", "svg", **options).stdout)


def test_the_picture_of_the_edge_case_is_current(berth):
    manual = (ROOT / "docs" / "guide" / "host.md").read_text().replace("\\\n", " ")
    command = re.search(r"^berth (plan .*) > edge.svg$", manual, re.M)[1]
    drawn = berth.run(*shlex.split(command), cwd=ROOT).stdout
    assert drawn == (ROOT / "docs" / "edge.svg").read_text(), f"berth {command} > docs/edge.svg"


@pytest.mark.parametrize("path", HOSTS, ids=lambda path: path.stem)
def test_all_hardware_is_drawn_once_and_in_its_node(berth, path):
    machine = berth.json("topo", "--machine", path)
    picture = draw(berth, "topo", "--machine", path)
    nodes = picture.frames("node")
    assert set(nodes) == {f"node {node['id']}" for node in machine["numa"]}
    assert all(Box.of(picture.root).holds(box) for box in nodes.values())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(nodes.values(), 2))
    tips = [tip for tip in picture.tips if tip.startswith("CPU ")]
    cells = {int(re.search(r"\d+", tip)[0]): picture.box(tip) for tip in tips}
    assert len(tips) == len(cells) == sum(len(ids(node["cpus"])) for node in machine["numa"])
    for node in machine["numa"]:
        boxes = [cells[cpu] for cpu in ids(node["cpus"])]
        assert all(nodes[f"node {node['id']}"].holds(box) for box in boxes)
        assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    for device in machine["devices"]:
        (tip,) = [tip for tip in picture.tips if re.match(f"{device['kind']} {re.escape(device['name'])}[: ]", tip)]
        if len(device["numa"]) == 1:
            assert nodes[f"node {device['numa'][0]}"].holds(picture.box(tip))


def test_cores_lie_in_their_socket_and_cache(berth):
    nodes = [{"socket": number // 2, "cores": 4, "cores-per-l3": 2, "memory": "1G"} for number in range(4)]
    picture = draw(berth, "topo", "--machine", {"numa": nodes})
    sockets, caches = picture.frames("socket"), picture.frames("cache")
    for cpu in range(16):
        box = picture.box(f"CPU {cpu}: free")
        assert [name for name, frame in (sockets | caches).items() if frame.holds(box)] == [
            f"socket {cpu // 8}",
            f"L3 {cpu // 2}",
        ]


def test_each_job_has_its_colour_on_all_that_it_holds(berth):
    du = berth.json("alloc", *RAN, "--name", "du", "--cores", 3, "--hugepages", "1Gi=16", "--device", "vf:fronthaul=1")
    cu = berth.json("alloc", *RAN, "--name", "cu", "--cores", 2, "--smt", "off")
    berth.run("drain", *RAN, "cpu:78-79")
    picture = draw(berth, "topo", *RAN)
    assert picture.cpus("held by du") == ids(du["cpus"])
    assert picture.cpus("held by cu") == ids(cu["cpus"])
    assert picture.cpus("kept idle for cu") == ids(cu["held"]) - ids(cu["cpus"])
    assert picture.cpus("reserved") == ids("0-1,40-41")
    assert picture.cpus("drained") == {78, 79}
    assert {"vf fronthaulv0: held by du", "node 1, 1Gi pages: 16 held by du"} <= set(picture.tips)
    for name in ("du", "cu"):
        assert {picture.colour(tip) for tip in picture.tips if tip.endswith(f"by {name}")} == {picture.colour(name)}
    assert picture.colour("du") != picture.colour("cu")
    assert picture.links() == []


def test_a_line_leads_from_a_remote_device_to_its_jobs_node(berth):
    picture = draw(berth, "plan", *EDGE, *FUNCTION, *SPLIT_POLICY)
    assert picture.cpus("held by this plan") == ids("4-11")
    ((start, end),) = picture.links()
    assert picture.box("vf ens1f0v0: held by this plan, remote").has(*start)
    assert picture.frames("node")["node 1"].has(*end)
    assert "a: remote, distance 21" in picture.words
    assert berth.json("list", *EDGE) == []


def test_a_line_leads_from_remote_memory(berth):
    berth.run("alloc", *EDGE, "--name", "wide", "--cpu-list", 0, "--mem", "6G")
    picture = draw(berth, "topo", *EDGE)
    nodes = picture.frames("node")
    ((start, end),) = picture.links()
    assert nodes["node 1"].has(*start)
    assert nodes["node 0"].has(*end)
    assert "node 1, memory: 2Gi held remotely by wide" in picture.tips


def test_a_refusal_is_drawn_and_keeps_its_exit_status(berth):
    request = [*EDGE, *FUNCTION, "--policy", "single-numa-node"]
    reason = berth.json("plan", *request, status=69)["reason"]
    done = berth.run("plan", *request, "--format", "svg", status=69)
    assert reason in done.stderr
    assert f"never: {reason} it would fit now with --policy vf=best-effort" in " ".join(Picture(done.stdout).words)


def test_a_cluster_shows_the_hosts_of_a_plan(berth):
    request = ["--machine", EXAMPLES / "campus.yaml", "--tasks", 3, "--cores", 16]
    used = {task["host"] for task in berth.json("plan", *request)["tasks"]}
    picture = draw(berth, "plan", *request)
    held = [group.find(f"{SVG}rect") for group in picture.root.iter(f"{SVG}g") if group.find(f"{SVG}rect") is not None]
    held = [Box.of(rect) for rect in held if rect.get("class") == "c0"]
    assert {name for name, host in picture.frames("host").items() if any(map(host.holds, held))} == used
    assert draw(berth, "topo", *request[:2]).cpus("free")


def test_jobs_past_the_alphabet_still_have_letters_of_their_own(berth):
    for number in range(54):
        berth.run("alloc", *RAN, "--name", f"job{number}", "--cpus", 1, "--smt", "share")
    picture = draw(berth, "topo", *RAN)
    assert len({picture.groups[f"job{number}"].findtext(f"{SVG}text") for number in range(54)}) == 54


@needs_two_cpus
def test_an_audit_marks_where_the_fault_lies(berth, either_way, jobs):
    job = jobs.start("run", "--name", "job", "--cpu-list", CPUS[0])
    assert draw(berth, "topo").cpus("held by job") == {CPUS[0]}
    assert not draw(berth, "audit", status=None).shapes("fault")
    job.keeper.stop()  # or it would repair the fault first
    os.sched_setaffinity(job.task.pid, CPUS[:2])
    (finding,) = [found for found in berth.json("audit", status=1) if found["kind"] == "threads"]
    assert ids(finding["cpus"]) == {CPUS[1]}
    picture = draw(berth, "audit", status=1)
    assert f"broken: job: {finding['reason']}" in " ".join(picture.words)
    (strayed,) = [tip for tip in picture.tips if tip.startswith(f"CPU {CPUS[1]}:")]
    assert Box.of(picture.shapes("fault")[0]).holds(picture.box(strayed))
    assert "repaired: job: " in Page(berth.run("audit", "--repair", "--format", "html", status=None).stdout).text


@pytest.mark.parametrize(
    "name",
    [
        "</title></text></svg><script>alert(1)</script>",
        "'\"><img src=x onerror=alert(1)>",
        "]]>&amp;&#27;<!-- %s%n",
        "<b>" + "é漢" * 50,
    ],
)
def test_markup_in_names_stays_text(berth, name):
    device = {"name": "<i>&'", "kind": "nic", "numa": 0, "vfs": 2}
    machine = ["--machine", berth.file({"name": name, "numa": [{"cores": 2, "memory": "1G"}], "devices": [device]})]
    berth.run("alloc", *machine, "--name", name, "--cores", 1, "--device", "vf=1")
    for command in ("topo", "plan"):
        picture = draw(berth, command, *machine)
        assert picture.cpus(f"held by {name}") == {0}
        assert {element.tag.removeprefix(SVG) for element in picture.root.iter()} <= SHAPES
        page = Page(berth.run(command, *machine, "--format", "html").stdout)
        assert name in page.text
        assert page.tags <= SHAPES | PAGE
        assert not [key for key in page.attributes if key.startswith("on") or key in ("src", "href")]


def test_a_character_that_xml_lacks_is_spelled_out(berth):
    berth.run("alloc", *EDGE, "--name", "a\uffff", "--cpu-list", 0)
    assert draw(berth, "topo", *EDGE).cpus("held by a\\xef\\xbf\\xbf") == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["topo", "--format", "png"], "expected text, json, svg or html"),
        (["topo", "--format", "htm"], 'did you mean "html"?'),
        (["topo", "--json", "--format", "svg"], "two formats"),
        (["topo", "--format", "svg", "--json"], "two formats"),
        (["alloc", "--name", "a", "--format", "svg"], "rankfile or systemd"),
        (["audit", *EDGE, "--format", "svg"], "only the live host"),
    ],
)
def test_formats_that_a_command_lacks(berth, arguments, message):
    assert message in berth.error(*arguments)
