"""The image's recipe and the guide's commands for it. No image is built, since that takes a registry."""

import re
import shlex
import shutil
import subprocess

import yaml

from kube.real import guide
from kube.real.control_plane import DEPLOY
from support.program import BUILD, ROOT

BUILD_STAGE, FINAL_STAGE = (DEPLOY / "Containerfile").read_text().replace("\\\n", " ").split("\nFROM ")[1:]


def output(script, folder=ROOT):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_guide_pushes_the_image_that_its_manifests_name():
    typed = output(f'REGISTRY=REGISTRY; podman() {{ echo "$@"; }}\n{guide.block("sh", "podman")}')
    (image,) = (
        each for each in yaml.safe_load(guide.files()["kustomization.yaml"])["images"] if each["name"] == "berth"
    )
    name = f"{image['newName']}:{image['newTag']}"
    assert yaml.safe_load(guide.files()["values.yaml"])["image"] == name
    assert yaml.safe_load((DEPLOY / "Chart.yaml").read_text())["appVersion"] == image["newTag"]
    assert typed.splitlines() == [f"build -f {DEPLOY.relative_to(ROOT)}/Containerfile -t {name} .", f"push {name}"]
    assert image["newTag"] in output(f"{BUILD}/berth --version").split()


def test_the_recipe_copies_all_that_its_build_reads(tmp_path):
    for line in re.findall(r"^COPY (.*)", BUILD_STAGE, re.M):
        *sources, target = line.split()
        for source in (ROOT / each for each in sources):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / target)
    ((setup, build),) = re.findall(r"^RUN (meson setup .*?) && (.*?) &&", BUILD_STAGE, re.M)
    planned = output(f"{setup}\n{build} -n", tmp_path)
    assert ("Linking target berth-kube" in planned, "Linking target berth-gate-static" in planned) == (True, True)


def test_the_image_has_the_libraries_of_its_programs():
    packages = set(re.search(r"apt-get install(.*?)&&", FINAL_STAGE)[1].split()) | {"libc6"}
    programs = shlex.join(str(BUILD / name) for name in re.findall(r"/source/build/(\S+)", FINAL_STAGE))
    libraries = set(re.findall(r"NEEDED +(lib(?!berth)\S+)", output(f"objdump -p {programs}")))
    assert "libhwloc.so.15" in libraries
    installed = output(f"dpkg --listfiles {shlex.join(each for each in packages if each.startswith('lib'))}")
    assert [each for each in libraries if f"/{each}\n" not in installed] == []
