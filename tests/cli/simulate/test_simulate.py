"""berth simulate: traces whose outcome can be worked out by hand, mixes, the models and the reports."""

import gzip
import html.parser

import pytest

from support.program import EXAMPLES, SHARED, needs_shared

STRICT = "cpu=single-numa-node,memory=single-numa-node"
TWO_NODES = {"name": "two", "numa": [{"id": node, "socket": node, "cores": 4, "memory": "4Gi"} for node in (0, 1)]}
TELECOM = ["--machine", EXAMPLES / "ran.yaml", "--mix", EXAMPLES.parent / "mixes/telecom.yaml"]
# Arrival, length and processors. The first two leave one core on each node.
JOBS = [(0, 100, 3), (0, 100, 3), (10, 10, 2), (20, 10, 1), (200, 0, 9)]


def trace(jobs, kib=-1):
    lines = (
        f"{number} {at} -1 {length} {count} -1 {kib}{' -1' * 11}\n" for number, (at, length, count) in enumerate(jobs)
    )
    return "; Version: 2.2\n" + "".join(lines)


def simulate(berth, *options):
    return {run["by"]: run for run in berth.json("simulate", *options)["runs"]}


def play(berth, content, *options):
    return simulate(berth, "--machine", TWO_NODES, "--trace", berth.file(content), *options)


def figures(run, *keys):
    return tuple(pytest.approx(run[key]) for key in keys)


def test_a_strict_job_waits_for_a_node_and_holds_up_those_behind_it(berth):
    runs = play(berth, trace(JOBS), "--compare", STRICT, "--compare", "best-effort")
    keys = "placed", "never", "fragmented", "mean_wait", "p95_wait", "utilisation"
    assert figures(runs[STRICT], *keys) == (4, 1, 1, (90 + 80) / 4, 90, 630 / 1600)
    assert figures(runs["best-effort"], *keys) == (4, 1, 0, 0, 0, 630 / 1600)
    # Of the four that fit a node, the second finds a core stranded on node 0, and the third one on each.
    assert runs[STRICT]["stranded_cores"] == 3 / 4


def test_without_a_queue_it_is_refused(berth):
    (run,) = play(berth, trace(JOBS), "--policy", STRICT, "--queue", "none").values()
    assert figures(run, "placed", "refused", "never", "fragmented") == (3, 1, 1, 1)


def test_memory_is_for_each_processor_and_counts_as_remote_off_the_home(berth):
    assert play(berth, trace([(0, 1, 2)], kib=3 << 20), "--numa-nodes", "1")["own"]["remote_memory"] == 1
    assert play(berth, trace([(0, 1, 2)], kib=3 << 20))["own"]["remote_memory"] == 0


def test_a_load_stretches_the_time_between_arrivals(berth):
    options = ["--machine", TWO_NODES, "--trace", berth.file(trace([(5, 100, 4), (6, 100, 4)]))]
    assert berth.json("simulate", *options, "--load", "50%")["seconds"] == 200


def test_a_load_counts_the_cores_that_jobs_really_hold(berth):
    """The last job has too much memory ever to run."""
    content = trace([(5, 100, 2), (6, 100, 2)]) + trace([(6, 100, 1)], kib=9 << 20)
    options = ["--machine", TWO_NODES, "--trace", berth.file(content), "--load", "50%"]
    assert berth.json("simulate", *options)["seconds"] == 100
    assert berth.json("simulate", *options, "--exclusive", "numa")["seconds"] == 200


def test_jobs_that_all_arrive_at_once_are_measured_until_the_last_ends(berth):
    assert play(berth, trace([(0, 100, 4)] * 3))["own"]["utilisation"] == 3 / 4


def test_a_time_limit_ends_a_job(berth):
    assert play(berth, trace([(0, 100, 8), (10, 1, 1)]), "--time", "30s")["own"]["p95_wait"] == 20


def test_an_interrupted_job_counts_once(berth):
    lines = (f"1 0 -1 {ran} 2{' -1' * 5} {status}{' -1' * 7}\n" for ran, status in [(30, 1), (10, 2), (20, 3)])
    assert play(berth, "".join(lines))["own"]["placed"] == 1


def test_compared_policies_replace_those_of_tasks_too(berth):
    mix = {"jobs": [{"request": {"tasks": [{"cores": 5, "policy": "cpu=best-effort"}]}}]}
    runs = simulate(berth, "--machine", TWO_NODES, "--mix", mix, "--jobs", "1", "--compare", "single-numa-node")
    assert runs["single-numa-node"]["never"] == 1


def test_the_table_counts_refusals_and_tells_why_a_job_never_fits(berth):
    options = ["--machine", TWO_NODES, "--trace", berth.file(trace(JOBS)), "--policy", STRICT, "--queue", "none"]
    _, headings, row, note = berth.run("simulate", *options, "--compare", "OWN").stdout.splitlines()
    assert dict(zip(headings.split()[1:], row.split(), strict=True))["REFUSED"] == "1"
    assert "9 cores" in note
    assert note.endswith(simulate(berth, *options)["own"]["never_reason"])


def test_a_shortage_of_special_memory_is_not_fragmentation(berth):
    machine = {"numa": [{"id": 0, "cores": 4, "memory": "64Gi"}, {"id": 1, "memory": "4Gi", "kind": "hbm", "near": 0}]}
    content = berth.file(trace([(0, 9, 1), (1, 9, 1)], kib=3 << 20))
    run = simulate(berth, "--machine", machine, "--trace", content, "--mem-kind", "hbm", "--queue", "none")["own"]
    assert figures(run, "refused", "fragmented") == (1, 0)


def test_on_a_cluster_a_job_may_span_hosts(berth):
    cluster = {"hosts": [{"name": "h[1-2]", "machine": TWO_NODES}]}
    runs = simulate(berth, "--machine", cluster, "--trace", berth.file(trace([(0, 10, 12), (10, 0, 17)])))
    assert figures(runs["own"], "placed", "never", "utilisation") == (1, 1, 12 / 16)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: ("t.swf", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").replace(" ", "\t").encode()),
        lambda text: ("t.swf", "\n\n".join(reversed(text.splitlines()))),
        lambda text: ("t.swf.gz", gzip.compress(text.encode())),
        lambda text: ("T.SWF.GZ", gzip.compress(text.encode())),
        lambda text: ("t.swf.gz", text),
        lambda text: ("t.swf", text.replace("\n", "; a remark\n")),
    ],
    ids=["windows", "out of order", "gzip", "capitals", "unpacked by a browser", "remarks"],
)
def test_a_trace_as_it_was_saved(berth, saved):
    name, content = saved(trace(JOBS))
    assert simulate(berth, "--machine", TWO_NODES, "--trace", berth.file(content, name)) == play(berth, trace(JOBS))


def test_a_packed_trace_that_cannot_be_read(berth):
    options = ["simulate", "--machine", TWO_NODES, "--trace"]
    assert "No such file" in berth.error(*options, "missing.gz")
    assert "cut short" in berth.error(*options, berth.file(gzip.compress(trace(JOBS).encode())[:-9], "t.gz"))


@needs_shared
def test_a_real_trace(berth):
    path = SHARED / "samples/swf/hpc2n-excerpt.swf"
    report = berth.json("simulate", "--machine", EXAMPLES / "smp.yaml", "--trace", path)
    records = [line for line in path.read_text().splitlines() if line.strip() and not line.startswith(";")]
    assert (report["jobs"] + report["skipped"], report["runs"][0]["placed"]) == (len(records), report["jobs"])


def test_a_mix_offers_its_load_and_a_seed_repeats_it(berth):
    options = [*TELECOM, "--jobs", "3000", "--load", "30%", "--queue", "fifo"]
    first, again, other = (simulate(berth, *options, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert first["own"]["utilisation"] == pytest.approx(0.3, abs=0.02)


def test_what_each_model_does_with_the_edge_pod(berth):
    """It is too large for the NIC's node."""
    request = {"cpus": 8, "hugepages": "1Gi=32Gi", "devices": "vf=1", "policy": f"{STRICT},vf=best-effort"}
    options = ["--machine", EXAMPLES / "edge.yaml", "--mix", {"jobs": [{"request": request}]}, "--jobs", "1"]
    runs = simulate(berth, *options, "--compare", "own", "--compare", "models")
    assert {name: (run["placed"], run["remote_memory"], run["remote_devices"]) for name, run in runs.items()} == {
        "own": (1, 0, 1),
        "model:first-fit": (1, 0, 1),
        "model:kubelet-none": (1, 1, 0),
        "model:kubelet-best-effort": (1, 0, 0),
        "model:kubelet-restricted": (0, 0, 0),
        "model:kubelet-single-numa-node": (0, 0, 0),
        "model:kubelet-exclude-topology": (1, 0, 1),
        "model:torque": (0, 0, 0),
    }


def test_first_fit_breaks_up_the_node_that_berth_keeps_whole(berth):
    jobs = [(0, 1, 4), (0, 100, 2), (5, 100, 2), (6, 1, 4)]
    runs = play(berth, trace(jobs), "--policy", STRICT, "--compare", "own", "--compare", "model:first-fit")
    assert [run["fragmented"] for run in runs.values()] == [0, 1]


def test_torque_gives_a_large_job_whole_nodes(berth):
    runs = play(berth, trace([(0, 100, 5), (10, 1, 1)]), "--compare", "own", "--compare", "model:torque")
    assert [run["p95_wait"] for run in runs.values()] == [0, 90]


def nodes(*cores, memory=None):
    sizes = zip(cores, memory or [4] * len(cores), strict=True)
    return [{"id": node, "cores": count, "memory": f"{gib}Gi"} for node, (count, gib) in enumerate(sizes)]


def one_job(berth, machine, request, model):
    mix = {"jobs": [{"request": request}]}
    return simulate(berth, "--machine", machine, "--mix", mix, "--jobs", "1", "--compare", model)[model]


def test_a_model_finds_the_only_set_that_has_both_cores_and_memory(berth):
    machine = {"numa": nodes(5, 4, 4, memory=[1, 4, 4])}
    assert one_job(berth, machine, {"cores": 8, "mem": "7Gi"}, "model:kubelet-restricted")["placed"] == 1


def test_first_fit_takes_the_lowest_nodes_rather_than_the_emptiest(berth):
    """Nodes 0 and 2 are enough for the first job, which leaves node 1 whole for the second."""
    options = ["--machine", {"numa": nodes(2, 3, 4)}, "--trace", berth.file(trace([(0, 9, 6), (1, 9, 3)]))]
    (run,) = simulate(berth, *options, "--policy", "restricted", "--compare", "model:first-fit").values()
    assert figures(run, "placed", "p95_wait") == (2, 0)


def test_the_kubelet_has_no_hint_from_a_device_of_unknown_locality(berth):
    machine = {"numa": nodes(4, 4), "devices": [{"name": "gpu0", "kind": "gpu"}]}
    assert one_job(berth, machine, {"cores": 6, "devices": "gpu=1"}, "model:kubelet-restricted")["placed"] == 1


def test_a_device_that_two_nodes_share_counts_once(berth):
    gpus = [{"name": "gpu0", "kind": "gpu", "numa": "0-1"}, {"name": "gpu1", "kind": "gpu", "numa": "2-3"}]
    machine = {"numa": nodes(4, 4, 4, 4), "devices": gpus}
    run = one_job(berth, machine, {"cores": 8, "devices": "gpu=2"}, "model:kubelet-restricted")
    assert figures(run, "placed", "remote_devices") == (1, 0)


def test_with_no_hint_the_kubelet_takes_cores_from_the_fullest_node(berth):
    """Its memory comes from the first."""
    assert one_job(berth, {"numa": nodes(8, 4)}, {"cores": 2, "mem": "1Gi"}, "model:kubelet-none")["remote_memory"] == 1


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not {"src", "href"} & set(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_keeps_names_as_text(berth):
    name = "<script>'&amp;.swf"
    options = [
        "--machine",
        TWO_NODES,
        "--trace",
        berth.file(trace(JOBS), name),
        "--compare",
        "own",
        "--compare",
        STRICT,
    ]
    page = Page(berth.run("simulate", *options, "--format", "html").stdout)
    assert (name in page.text, "script" in page.tags, page.tags.count("polyline")) == (True, False, 8)
    assert page.text.partition("Jobs waiting over time")[2].split()[-2:] == ["own", STRICT]
    assert berth.run("simulate", *options).stdout.splitlines()[3].split()[:4] == [STRICT, "4", "1", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--trace FILE or --mix FILE"),
        (["--trace", "1 0 -1 5 2\n"], ":1: field 6: expected a number"),
        (["--trace", "; only a header\n"], "no job that ran"),
        (["--trace", trace(JOBS), "--compare", "model:tork"], "model:torque"),
        (["--trace", trace(JOBS), "--compare", "strict"], "--compare: "),
        (["--trace", "1 " * 36], ":1: found more than the 18 fields"),
        (["--trace", trace([(0, 1, 2.5)])], ":2: expected a whole number of processors"),
        (["--trace", trace([(0, 1, 1)] * 2), "--load", "50%"], "all jobs arrive at once"),
        (["--trace", trace(JOBS), "--load", "50%", "--mem", "1T"], "can ever fit"),
        (["--trace", trace(JOBS), "--exclusive", "host", "--compare", "models"], "no job with exclusive"),
        (["--mix", "jobs: [{request: {cores: 1}}]", "--jobs", "1000000", "--compare", "own", "--compare", "x"], '"x"'),
        (["--trace", trace(JOBS), "--compare", "restricted", "--policy", "none"], "would override"),
        (["--trace", trace(JOBS), "--load", "0.9"], "--load: expected"),
        (["--trace", trace(JOBS), "--format", "env"], "text, json or html"),
        (["--mix", "jobs: [{request: {cores: 9}}]"], "can never fit"),
        (["--mix", "jobs: [{request: {cores: 1}, wieght: 2}]"], 'did you mean "weight"'),
        (["--mix", "jobs: [{request: {tasks: 2}}]", "--compare", "models"], "one task"),
    ],
)
def test_bad_input(berth, options, message):
    given = [options[0], berth.file(options[1], "input"), *options[2:]] if options else []
    assert message in berth.error("simulate", "--machine", TWO_NODES, *given)
