"""Scripts, JSDL, a site's files and traces as people save and paste them, and far too large."""

import resource

import pytest

from support.batch import CAMPUS, meaning
from support.program import ROOT, is_sanitized

JSDL = (ROOT / "examples/batch/shape.jsdl").read_text()
CLEAN = {
    "pbs": "#!/bin/sh\n# café\n#PBS -l nodes=1:ppn=4 -N 'a b'\n#PBS -l mem=2gb\n#BERTH --policy restricted\ntrue\n",
    "sbatch": '#!/bin/sh\n#SBATCH -c 4 -C "ib"\n#SBATCH --mem=2G\ntrue\n',
    "jsdl": JSDL,
    "slurm.conf": 'ClusterName=a\nNodeName=n[1-2] CPUs=4 \\\n Features="ib"\nNodeName=m\nPartitionName=p Nodes=ALL\n',
    "sinfo": "NODELIST PARTITION S:C:T MEMORY\nn[1-2] p* 2:4:1 1024\nm p* 1:4:1 1024\n",
    "nodes": "# hosts\nn[1-2] np=4 ib\nm np=2\n",
    "layout": "nodes=0-1 memsize=4gb\nnodes=2-3 memsize=4gb\n",
    "trace": "; Version: 2\n1 0 -1 100 2" + " -1" * 13 + "\n2 10 -1 50 4" + " -1" * 13 + "\n",
}
REQUESTS = ("pbs", "sbatch", "jsdl")


def command(berth, kind, content):
    path = berth.file(content, "input")
    if kind in REQUESTS:
        return ["convert", "--to", "berth", "--machine", CAMPUS, "--request", path]
    return ["simulate", "--machine", CAMPUS, "--trace", path] if kind == "trace" else ["import", path]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "indented": each_line(lambda line: "\t  " + line + " \t"),
    "blank lines": lambda text: "\n \n" + text.rstrip(),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_how_a_file_was_saved_makes_no_difference(berth, kind):
    clean = berth.run(*command(berth, kind, CLEAN[kind])).stdout
    for name, save in SAVED.items():
        assert berth.run(*command(berth, kind, save(CLEAN[kind]))).stdout == clean, name


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le"])
@pytest.mark.parametrize("kind", CLEAN)
def test_utf_16_is_read_as_xml_and_named_elsewhere(berth, kind, encoding):
    wide = CLEAN[kind].replace('"UTF-8"', '"UTF-16"').encode(encoding)
    if kind == "jsdl":
        assert berth.run(*command(berth, kind, wide)).stdout == berth.run(*command(berth, kind, JSDL)).stdout
    else:
        assert "save it as UTF-8" in berth.error(*command(berth, kind, wide))


@pytest.mark.parametrize(
    ("kind", "typed", "pasted", "line", "cause"),
    [
        ("pbs", "#PBS -l mem", "#PBS\u00a0-l mem", 4, "U+00A0"),
        ("pbs", "#PBS -l mem", "\u00a0 #PBS -l mem", 4, "U+00A0"),
        ("pbs", "#PBS -l mem", "\ufeff#PBS -l mem", 4, "U+FEFF"),
        ("pbs", "-l mem", "\u2013l mem", 4, "U+2013"),
        ("pbs", "'a b'", "\u2018ab\u2019", 3, "U+2018"),
        ("pbs", "'a b'", "a\u00a0-q\u00a0b", 3, "U+00A0"),
        ("pbs", "#BERTH", "#berth", 5, "capitals"),
        ("sbatch", '"ib"', "\u201cib\u201d", 2, "U+201C"),
        ("sbatch", "--mem", "\u2014mem", 3, "U+2014"),
        ("sbatch", " --mem", "\u2013mem", 3, "U+2013"),
        ("jsdl", '"urn:berth:jsdl:1"', "\u201curn:berth:jsdl:1\u201d", 5, "U+201C"),
        ("jsdl", ">8<", ">8\u00a0<", 16, "U+00A0"),
        ("slurm.conf", "] CPUs", "]\u00a0CPUs", 3, "U+00A0"),
        ("slurm.conf", "NodeName", "\u00a0NodeName", 3, "U+00A0"),
        ("slurm.conf", '"ib"', "\u201cib\u201d", 3, "U+201C"),
        ("slurm.conf", "1-2", "1\u20132", 3, "U+2013"),
        ("slurm.conf", " \\\n", "\n", 3, "a line that goes on ends in"),
        ("sinfo", "T MEMORY", "T\u00a0MEMORY", 1, "U+00A0"),
        ("sinfo", "NODELIST PARTITION S:C:T MEMORY\n", "", 1, "needs its headings"),
        ("nodes", "m np", "m\u00a0np", 3, "U+00A0"),
        ("nodes", "np=2", "np 2", 3, "expected KEY=VALUE or a property"),
        ("layout", "1 memsize", "1\u00a0memsize", 1, "U+00A0"),
        ("trace", " -1 100", " \u20131 100", 2, "U+2013"),
        ("trace", "100", "1,000", 2, 'found "1,000"'),
    ],
)
def test_a_slip_is_named(berth, kind, typed, pasted, line, cause):
    message = berth.error(*command(berth, kind, CLEAN[kind].replace(typed, pasted)))
    assert f"input:{line}: " in message
    assert cause in message


def test_within_quotes_and_comments_any_character_is_meant(berth):
    script = CLEAN["pbs"].replace("'a b'", "'\u201ca\u00a0b\u201d' # \u2013 \u201cso\u201d")
    assert meaning(berth, ["--request", berth.file(script)]) == meaning(berth, ["--request", berth.file(CLEAN["pbs"])])
    site = CLEAN["slurm.conf"].replace("=m", '=m Reason="fan \u2013 noisy" # \u201cso\u201d')
    assert berth.run("import", berth.file(site)).stdout == berth.run("import", berth.file(CLEAN["slurm.conf"])).stdout


@pytest.mark.parametrize(
    ("kind", "typed", "slip", "warning"),
    [("sbatch", "#SBATCH --mem", "#sbatch --mem", "only in capitals"), ("slurm.conf", "CPUs", "CPU", "mean CPUs?")],
)
def test_what_slurm_would_not_read_gets_a_warning(berth, kind, typed, slip, warning):
    assert warning in berth.run(*command(berth, kind, CLEAN[kind].replace(typed, slip))).stderr


def test_jsdl_in_another_encoding_than_it_declares(berth):
    assert "encoding" in berth.error(*command(berth, "jsdl", JSDL.replace("wing", "aile é").encode("cp1252")))


def in_resources(content):
    return JSDL.replace("<Resources>", "<Resources>" + content)


def lines(form, count):
    return "".join(form.format(number) + "\n" for number in range(count))


ALL_HOSTS = "NodeName=n[1-65536]\n"
TOO_LARGE = {
    "options": ("pbs", lambda: "#PBS -l " + "mem=1," * 20000 + "nice=1", "20000 words and entries"),
    "directives": ("sbatch", lambda: "#SBATCH -H\n" * 20000, "20000 words and entries"),
    "a word": ("sbatch", lambda: "#SBATCH -J " + "x" * 2**20, "at most 1 MiB"),
    "chunks": ("pbs", lambda: "#PBS -l select=" + "1+" * 9000 + "1", "8192"),
    "tasks": ("sbatch", lambda: "#SBATCH -N 60000 --ntasks-per-node=1000", "more than 1000000 tasks"),
    "named hosts": ("sbatch", lambda: "#SBATCH -w a[0-99999999999]", "names of hosts"),
    "elements": ("jsdl", lambda: in_resources("<a/>" * 100000), "more than 100000 elements"),
    "nesting": ("jsdl", lambda: "<a>" * 100000, "nested more than 32 deep"),
    "xml": ("jsdl", lambda: in_resources(" " * 2**23), "larger than 8 MiB"),
    "entities": ("jsdl", lambda: '<!DOCTYPE a [<!ENTITY b "x"><!ENTITY c "&b;&b;">]><a>&c;</a>', "DOCTYPE"),
    "hosts": ("slurm.conf", lambda: ALL_HOSTS + "NodeName=m", "at most 65536 hosts"),
    "lists": ("slurm.conf", lambda: ALL_HOSTS + lines("PartitionName=p{} Nodes=ALL", 200), "more than 1000000"),
    "rows": ("sinfo", lambda: "NODELIST S:C:T\n" + "n[1-65536] 1:1:1\n" * 999, "more than 1000000"),
    "devices": ("nodes", lambda: lines("n{0} gpus=8{0:03}", 99), "more than 250000 nodes, devices"),
    "partitions": ("slurm.conf", lambda: "NodeName=n\n" + lines("PartitionName=p{}", 10001), "more than 10000"),
    "properties": ("nodes", lambda: "n " + lines("p{}", 999).replace("\n", " "), "at most 256 properties"),
    "boards": ("layout", lambda: "nodes=0-8191", "at most 1024 nodes"),
}


def within_bounds():
    """The limit on time only ends a test that has failed. A sanitizer reserves terabytes of addresses."""
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    if not is_sanitized():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


@pytest.mark.parametrize("what", TOO_LARGE)
def test_a_limit_is_named(berth, what):
    kind, content, limit = TOO_LARGE[what]
    assert limit in berth.error(*command(berth, kind, content()), preexec_fn=within_bounds)


def test_includes_cannot_multiply(berth):
    for level in range(7):
        berth.file(f"Include {level + 1}\n" * 100, str(level))
    berth.file("# the end\n", "7")
    assert "more than 4096 files" in berth.error("import", "0", preexec_fn=within_bounds)


def test_many_large_hosts_are_described_once(berth):
    site = berth.file("NodeName=n[1-4000] Sockets=64 Gres=gpu:1000")
    assert berth.run("import", site, preexec_fn=within_bounds).stdout.count("gpu999") == 1


def test_a_name_deep_within_jsdl_is_looked_for_once(berth):
    nested = "<Description>" * 27 + "<JobName>deep</JobName>" + "</Description>" * 27
    path = berth.file(JSDL.replace("<JobName>solver</JobName>", nested))
    assert "deep" in berth.run("convert", "--to", "slurm", "--request", path, preexec_fn=within_bounds).stdout
