"""Builds the wheel for pip: the package, with a libberth of its own. It downloads nothing."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

METADATA = """Metadata-Version: 2.1
Name: berth
Version: {version}
Summary: Cores, NUMA memory, huge pages and devices of its own, for a Python program
License: Apache-2.0
Requires-Python: >=3.9
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: berth\nRoot-Is-Purelib: false\nTag: {tag}\n"


def build_library() -> tuple[bytes, str]:
    """Its bytes and its version."""
    # pip's PYTHONPATH hides the system's packages, and Meson is one of those.
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    with tempfile.TemporaryDirectory() as folder:
        without = [f"-D{part}=disabled" for part in ("kube", "slurm", "manual")]
        subprocess.run(["meson", "setup", folder, "-Dbuildtype=release", *without], check=True, env=env)
        subprocess.run(["meson", "compile", "-C", folder, "berth:shared_library"], check=True, env=env)
        project = json.loads(Path(folder, "meson-info", "intro-projectinfo.json").read_text())
        return next(Path(folder).rglob("libberth.so.0")).read_bytes(), project["version"]


def record_of(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    library, version = build_library()
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
    info = f"berth-{version}.dist-info"
    files = {f"berth/{path.name}": path.read_bytes() for path in sorted(Path("python/berth").glob("*.*"))}
    files["berth/libberth.so.0"] = library
    files[f"{info}/LICENSE"] = Path("LICENSE").read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    files[f"{info}/RECORD"] = ("".join(record_of(*item) for item in files.items()) + f"{info}/RECORD,,\n").encode()
    name = f"berth-{version}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return name
