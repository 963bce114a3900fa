"""Each kind of file as people save, type and paste it: the clean file's result, or a message with the cause."""

import json
import re
import subprocess

import pytest
import yaml

from support.samples import EDGE, SAMPLES, changed


def as_yaml(document, **options):
    return yaml.safe_dump(document, **{"sort_keys": False, "allow_unicode": True} | options)


def as_json(document, **options):
    return json.dumps(document, **{"indent": 2} | options)


def respell_numbers(document, spelling):
    return re.sub(r"(?m)(?<= )\d+(?=,?$)", lambda number: spelling(number[0]), as_json(document))


def with_exponent(digits):
    return f"{digits[0]}.{digits[1:]}0e+{len(digits) - 1}"


def merged(document):
    first, *rest = document.items()
    return f"<<: [{json.dumps(dict([first]))}, {json.dumps(dict(rest))}]\n"


HARMLESS = {
    "crlf": lambda doc: as_yaml(doc).replace("\n", "\r\n"),
    "cr": lambda doc: as_yaml(doc).replace("\n", "\r"),
    "bom": lambda doc: as_yaml(doc).encode("utf-8-sig"),
    "utf-16": lambda doc: as_yaml(doc).replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-json": lambda doc: ("\ufeff" + as_json(doc)).encode("utf-16-be"),
    "no-last-newline": lambda doc: as_yaml(doc).rstrip(),
    "blanks": lambda doc: "\n\n" + as_yaml(doc).replace("\n", "  \n\n"),
    "comments": lambda doc: "# Zoë’s 服务器\n" + as_yaml(doc).replace("\n", " # “noted”\n"),  # noqa: RUF001
    "markers": lambda doc: f"%YAML 1.1\n---\n{as_yaml(doc)}...\n---\n",
    "indented": lambda doc: re.sub(r"(?m)^", "    ", as_yaml(doc, indent=4)),
    "sorted": lambda doc: as_yaml(doc, sort_keys=True),
    "flow": lambda doc: as_yaml(doc, default_flow_style=True),
    "quoted-and-tagged": lambda doc: as_yaml(doc, default_style='"'),
    "merged": merged,
    "json": as_json,
    "json-one-line": lambda doc: as_json(doc, indent=None, separators=(",", ":")),
    "json-tabs": lambda doc: "\t" + as_json(doc, indent="\t"),
    "json-escapes": lambda doc: as_json(doc).replace("/", "\\/").replace("m", "\\u006d"),
    "json-trailing-commas": lambda doc: re.sub(r"(?=\n *[]}])", ",", as_json(doc)),
    "numbers-quoted": lambda doc: respell_numbers(doc, '"{}"'.format),
    "numbers-as-floats": lambda doc: respell_numbers(doc, "{}.0".format),
    "numbers-with-exponents": lambda doc: respell_numbers(doc, with_exponent),
}

HARMFUL = {
    "empty": (lambda doc: "", "the file is empty"),
    "commented-out": (lambda doc: re.sub(r"(?m)^", "# ", as_yaml(doc)), "empty but for comments"),
    "fence": (lambda doc: f"```yaml\n{as_yaml(doc)}```\n", "Markdown fence"),
    "tabs": (lambda doc: re.sub(r"(?m)^  ", "\t", as_yaml(doc)), "not tabs"),
    "no-break-space": (lambda doc: as_yaml(doc).replace(": ", ":\u00a0", 1), "U+00A0"),
    "no-break-indent": (lambda doc: re.sub(r"(?m)^  ", "\u00a0\u00a0", as_yaml(doc)), "U+00A0"),
    "invisible": (lambda doc: as_yaml(doc).replace(":", "\u200b:", 1), "U+200B"),
    "curly-quotes": (lambda doc: re.sub(r'"(.*?)"', "“\\1”", as_json(doc)), "U+201C"),
    "slashes": (lambda doc: as_json(doc).replace("\n", "\n  // a note\n", 1), "comments start with #"),
    "conflict": (lambda doc: f"<<<<<<< HEAD\n{as_yaml(doc)}=======\n>>>>>>> main\n", "merge conflict"),
    "template": (lambda doc: as_yaml(doc) + "more: {{ .Values.more }}\n", "fill in the template"),
    "pasted-twice": (lambda doc: as_yaml(doc) * 2, "repeated key"),
    "two-documents": (lambda doc: f"{as_yaml(doc)}---\n{as_yaml(doc)}", "a second "),
    "latin-1": (lambda doc: f"# café\n{as_yaml(doc)}".encode("latin-1"), "expected text in UTF-8"),
    "utf-16-no-bom": (lambda doc: as_yaml(doc).encode("utf-16-be"), "save it as UTF-8"),
    "utf-16-not-yaml": (lambda doc: ("\t" + as_json(doc)).encode("utf-16"), "save it as UTF-8"),
    "zero-byte": (lambda doc: as_yaml(doc) + "\0" * 8, "zero byte"),
    "cut-short": (lambda doc: as_json(doc)[:-2], "not valid YAML or JSON"),
}

each_kind = pytest.mark.parametrize(("document", "command"), SAMPLES.values(), ids=SAMPLES)


@each_kind
def test_a_harmless_variant_gives_the_clean_files_result(berth, document, command):
    def result(content):
        done = berth.run(*command, berth.file(content, "sample"), status=None)
        return done.returncode, done.stdout, done.stderr

    clean = result(as_yaml(document))
    assert clean[0] == 0
    for name, make in HARMLESS.items():
        assert make(document) != as_yaml(document), name
        assert result(make(document)) == clean, name


@each_kind
def test_a_harmful_variant_is_refused_with_its_cause(berth, document, command):
    for name, (make, cause) in HARMFUL.items():
        path = berth.file(make(document), name)
        assert re.match(rf"berth: {re.escape(path)}:.*{re.escape(cause)}", berth.error(*command, path))


NUMBERS = {
    "request": ["cores"],
    "machine": ["numa", 0, "hugepages", "2Mi"],
    "cluster": ["hosts", 0, "weight"],
    "config": ["berthd", "user-caps", "nobody", "cpus"],
    "pod": ["spec", "containers", 0, "resources", "limits", "cpu"],
}
NAMES = {
    "request": ["near", 0],
    "machine": ["name"],
    "cluster": ["hosts", 1, "name"],
    "config": ["partitions", 0],
    "pod": ["spec", "containers", 0, "name"],
}


def with_value(berth, kind, path, text):
    """The command, on a file that has `text` as it is in place of one value."""
    document, command = SAMPLES[kind]
    return [*command, berth.file(as_yaml(changed(document, path, "VALUE")).replace("VALUE", text))]


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_number_that_could_be_misread_is_shown_back(berth, kind):
    for text in ["1,024", "1 024", "1_024", "0x10", "NaN", ".inf", "n/a", "-1", "8 cores", "\uff18"]:
        assert f'found "{text}"' in berth.error(*with_value(berth, kind, NUMBERS[kind], text))


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_name_is_not_taken_with_what_pasting_left_on_it(berth, kind):
    for text, cause in [
        ("“abc”", "U+201C"),
        ("abc\u00a0", "U+00A0"),
        ("abc // ours", "comments start with #"),
        ('"\\e[32mabc"', "\\x1b[32m"),
        ('"a\\tb"', "\\x09"),
        ('""', 'found ""'),
    ]:
        assert cause in berth.error(*with_value(berth, kind, NAMES[kind], text))


@pytest.mark.parametrize("name", ["Zoë", "Москва", "服务器", "서버", "a👩\u200d🎨", "<b>&amp;", "no", "1e3", "007"])
def test_a_name_in_any_script_stays_as_written(berth, name):
    for spelling in [name, json.dumps(name)]:
        machine = berth.file(f'{{"name": {spelling}, "numa": [{{"cores": 1, "memory": "1G"}}]}}')
        assert berth.json("plan", "--machine", machine)["host"] == name


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{cores: 1, mem: 1,5G}", "a comma ends a value"),
        ("{cores:4}", "a colon and a space"),
        ("host-has: {memory: 64-128G}", "a unit on each size"),
        ("partition: batch\n  long\n", "check the indentation"),
        ("host-has: {name: *edge}", "needs quotes"),
        ("cores: 4\u20138", "U+2013"),
    ],
)
def test_what_yaml_reads_otherwise_than_it_looks(berth, content, cause):
    assert cause in berth.error("plan", "--machine", EDGE, "--request", berth.file(content))


def test_a_pods_number_that_kubernetes_reads_as_octal(berth):
    assert "octal" in berth.error(*with_value(berth, "pod", NUMBERS["pod"], "010"))


@pytest.fixture(scope="module")
def xml():
    command = ["lstopo-no-graphics", "--input", "package:2 numa:1 l3:1 core:2 pu:2", "--of", "xml"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def sort_attributes(tag):
    return tag[1] + "".join(sorted(re.findall(r' \w+="[^"]*"', tag[2])))


HARMLESS_XML = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank-lines-first": lambda text: "\n\n" + text,
    "no-prolog": lambda text: text[text.index("<topology") :],
    "one-line": lambda text: re.sub(r">\s+<", "><", text),
    "single-quotes": lambda text: text.replace('"', "'"),
    "comments": lambda text: text.replace("<object", "<!-- ours --><object"),
    "sorted-attributes": lambda text: re.sub(r'(<object)((?: \w+="[^"]*")+)', sort_attributes, text),
    "wrapped-attributes": lambda text: text.replace(" cpuset=", "\n\tcpuset = "),
    "end-tags": lambda text: re.sub(r"<(\w+)([^<>]*)/>", r"<\1\2></\1>", text),
}
HARMFUL_XML = {
    "cut-short": (lambda text: text[: len(text) // 2], "cut short"),
    "pasted-twice": (lambda text: text * 2, "junk after document element"),
    "fence": (lambda text: f"```xml\n{text}```\n", "Markdown fence"),
    "curly-quotes": (lambda text: text.replace('"Package"', "“Package”"), "U+201C"),
    "no-break-space": (lambda text: text.replace(" cpuset", "\u00a0cpuset"), "U+00A0"),
    "web-page": (lambda text: "<html><body>Not found</body></html>", "not a topology from hwloc"),
    "set-removed": (lambda text: re.sub(r' complete_cpuset="\w+"', "", text), "has no complete_cpuset"),
    "set-mistyped": (lambda text: text.replace('cpuset="0x00000001"', 'cpuset="0-1"'), 'found "0-1"'),
    "cpu-pasted-twice": (lambda text: re.sub(r'<object type="PU".*', r"\g<0>\g<0>", text), "CPUs of another object"),
    "node-pasted-twice": (lambda text: text.replace('"NUMANode" os_index="1"', '"NUMANode" os_index="0"'), "twice"),
    "cpu-in-another-core": (lambda text: text.replace('"0x00000001"', '"0x00000080"'), "that its parent lacks"),
    "memory-with-commas": (lambda text: text.replace('"1073741824"', '"1,073,741,824"'), "1,073,741,824"),
    "memory-with-a-unit": (lambda text: text.replace('"1073741824"', '"64G"'), '"64G"'),
    "memory-with-an-exponent": (lambda text: text.replace('"1073741824"', '"1.07E+09"'), "1.07E+09"),
    "pages-with-a-unit": (lambda text: text.replace('size="4096"', 'size="4K"'), '"4K"'),
}


def test_xml_in_the_format_of_hwloc_1(berth):
    command = ["lstopo-no-graphics", "--input", "package:2 [numa] [numa] core:2 pu:2", "--of", "xml"]
    old = subprocess.run([*command, "--export-xml-flags", "1"], capture_output=True, text=True, check=True).stdout
    assert len(berth.json("topo", "--machine", berth.file(old, "old.xml"))["numa"]) == 4


def test_variants_of_hwloc_xml(berth, xml):
    clean = berth.json("topo", "--machine", berth.file(xml, "host.xml"))
    assert len(clean["numa"]) == 2
    for name, make in HARMLESS_XML.items():
        assert make(xml) != xml, name
        assert berth.json("topo", "--machine", berth.file(make(xml), "host.xml")) == clean, name
    for name, (make, cause) in HARMFUL_XML.items():
        assert cause in berth.error("topo", "--machine", berth.file(make(xml), "host.xml")), name
