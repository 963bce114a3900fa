# shellcheck shell=sh
# Finds or installs what the commands of ./dev need.

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }

# skip tools|shared|machine WHAT: tells of a check that cannot run, or exits if BERTH_REQUIRE has the first word.
skip() {
    case " ${BERTH_REQUIRE:-} " in
    *" $1 "*)
        say "FAILED: skipped, but BERTH_REQUIRE has $1: $2"
        exit 1
        ;;
    esac
    echo "SKIPPED: $2"
}

cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/berth
missing=

# need PACKAGE CHECK...: the Debian package is wanted unless the check passes.
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        say "dev: that takes root, and there is no sudo.${missing:+ As root, run: apt-get install$missing}"
        exit 1
    fi
}

install_missing() {
    [ -n "$missing" ] || return 0
    if ! has apt-get; then
        say "dev: please install what Debian calls:$missing"
        exit 1
    fi
    say "dev: installing with apt-get:$missing"
    as_root apt-get update -qq </dev/null >&2 || say "dev: apt-get update failed; trying the lists at hand"
    # shellcheck disable=SC2086 # one word for each package
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing </dev/null >/dev/null
    missing=
}

need_to_build() {
    need gcc has "${CC:-cc}"
    need libc6-dev test -e /usr/include/stdio.h
    need meson has meson
    # Without it Meson would install into lib64, where Debian looks for nothing.
    [ ! -e /etc/debian_version ] || need dpkg-dev has dpkg-architecture
    need ninja-build has ninja
    need pkg-config has pkg-config
    need libexpat1-dev pkg-config --exists expat
    need libhwloc-dev pkg-config --exists hwloc
    need libjansson-dev pkg-config --exists jansson
    need libsqlite3-dev pkg-config --exists sqlite3
    need libsystemd-dev pkg-config --exists libsystemd
    need libyaml-dev pkg-config --exists yaml-0.1
    # From the first build on, since Meson remembers a header that it did not find.
    need libslurm-dev test -e /usr/include/slurm/spank.h
}

# The system's Python, which is the one that Debian's modules are for.
python=${PYTHON:-/usr/bin/python3}

need_for_kube() {
    need libcurl4-gnutls-dev pkg-config --exists libcurl
    need libgnutls28-dev pkg-config --exists gnutls
    need libmicrohttpd-dev pkg-config --exists libmicrohttpd
    need libnghttp2-dev pkg-config --exists libnghttp2
    need libprotobuf-c-dev pkg-config --exists libprotobuf-c
    need protobuf-c-compiler has protoc-c
}

need_to_test() {
    need_to_build
    need_for_kube
    need libcmocka-dev pkg-config --exists cmocka
    need python3-pytest "$python" -c 'import pytest'
    need python3-pytest-xdist "$python" -c 'import xdist'
    need python3-yaml "$python" -c 'import yaml'
    need python3-grpcio "$python" -c 'import grpc'
    need python3-jsonschema "$python" -c 'import jsonschema'
    need libxml2-utils has xmllint
    need hwloc-nox has lstopo-no-graphics
    need numactl has numactl
    need openmpi-bin has mpirun.openmpi
    need mpich has mpirun.mpich
    need openssl has openssl
    need bash-completion test -e /usr/share/bash-completion/bash_completion
    need groff-base has groff
    need zsh has zsh
}

setup() {
    need_to_test
    need python3-torch "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'
    install_missing
}

need_to_lint() {
    need_to_test
    for tool in clang clang-format clang-tidy shellcheck git mypy; do
        need "$tool" has "$tool"
    done
    need python3-typeshed test -d /usr/lib/python3/dist-packages/yaml-stubs
}

# Debian 12 has no ruff.
find_ruff() {
    tools=$cache/ruff
    PATH=$PATH:$tools/bin
    has ruff && return 0
    if has micromamba; then
        say "dev: installing ruff with micromamba, into $tools"
        micromamba create -q -y -p "$tools" -c conda-forge ruff </dev/null >&2
    else
        need python3-venv "$python" -c 'import ensurepip'
        install_missing
        say "dev: installing ruff with pip, into $tools"
        "$python" -m venv "$tools"
        "$tools/bin/pip" install -q ruff >&2
    fi
}

# Debian 12 has no control plane, and no kubelet.
find_kubernetes() {
    version=1.34.3
    BERTH_KUBERNETES=$cache/kubernetes-$version/bin
    export BERTH_KUBERNETES
    need python3-yaml "$python" -c 'import yaml'
    install_missing
    (cd "$BERTH_KUBERNETES" && ls etcd helm kube-apiserver kube-scheduler kubectl kubelet) >/dev/null 2>&1 && return 0
    if ! has micromamba; then
        say "dev: please install micromamba, which fetches Kubernetes $version from conda-forge"
        exit 1
    fi
    say "dev: installing etcd, Helm and Kubernetes $version with micromamba, into ${BERTH_KUBERNETES%/bin}"
    micromamba create -q -y -p "${BERTH_KUBERNETES%/bin}" -c conda-forge etcd kubernetes-helm \
        kubernetes-server=$version kubernetes-client=$version kubernetes-node=$version </dev/null >&2
}
