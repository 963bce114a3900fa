# shellcheck shell=sh
# ./dev test.

run_pytest() { BERTH_BUILD=$folder PYTHONDONTWRITEBYTECODE=1 "$python" -m pytest -q "$@"; }

# The image is named after its recipe, so a changed recipe builds a new one.
find_guest() {
    BERTH_GUEST=$cache/guest-$(cat tests/guest/image/* | cksum | cut -d ' ' -f 1)
    export BERTH_GUEST
    [ ! -d "$BERTH_GUEST" ] || return 0
    need mmdebstrap has mmdebstrap
    need e2fsprogs test -x /sbin/mke2fs
    install_missing
    mkdir -p "$cache"
}

# Of suites that run side by side, the first builds it.
make_guest() (
    [ ! -d "$BERTH_GUEST" ] || exit 0
    exec 9>"$cache/guest.lock"
    flock 9
    [ ! -d "$BERTH_GUEST" ] || exit 0
    say "dev: building the guest's image in $BERTH_GUEST, once, as root"
    as_root tests/guest/image/build.sh "$BERTH_GUEST"
)

need_for_slurm() {
    for daemon in slurmctld slurmd; do
        need "$daemon" test -x "/usr/sbin/$daemon"
    done
    need munge test -x /usr/sbin/munged
    need slurm-client has sbatch
    need iproute2 has ip
}

prepare_quick() {
    need_to_test
    install_missing
    compile_for_tests build -Dbuildtype=release
}

# Each suite has a prepare_, which installs and builds, and a run_, which can run beside any other.
run_rootless() { run_pytest --maxprocesses 8 --ignore tests/guest --ignore tests/kube/real --ignore tests/slurm "$@"; }
# These tests wait for about half of their time.
run_quick() { run_rootless -n $((2 * $(nproc))) "$@"; }

prepare_sanitized() { need_sanitizers; }
run_sanitized() {
    compile_sanitized
    run_rootless -n auto "$@"
}

prepare_guest() {
    prepare_quick
    find_guest
}
run_guest() {
    make_guest
    run_pytest -o testpaths=tests/guest "$@"
}

prepare_kube() {
    prepare_guest
    ninja -C "$folder" berth-gate-static >/dev/null
    find_kubernetes
}
run_kube() {
    make_guest
    run_pytest -o testpaths=tests/kube/real "$@"
}

prepare_slurm() {
    need_for_slurm
    prepare_guest
}
run_slurm() {
    make_guest
    as_root env BERTH_BUILD="$folder" BERTH_GUEST="$BERTH_GUEST" BERTH_REQUIRE="${BERTH_REQUIRE:-}" \
        PYTHONDONTWRITEBYTECODE=1 "$python" -m pytest -q -o testpaths=tests/slurm "$@"
}

prepare_install() {
    need_to_package
    for tool in clang git lintian mmdebstrap rpmlint; do
        need "$tool" has "$tool"
    done
    need rpm has rpmbuild
    need python3-pip "$python" -c 'import pip'
    need man-db has man
    need systemd has systemd-analyze
    install_missing
}
run_install() { as_root env PATH="$PATH" BERTH_REQUIRE="${BERTH_REQUIRE:-}" tests/install/run.sh "$@"; }

prepare_conformance() { prepare_quick; }
run_conformance() {
    if [ ! -d ../shared ]; then
        skip shared "the conformance check, because ../shared is not here"
        return
    fi
    # A new seed each time. It is printed, so that a failure can be repeated.
    seed=${1:-$(date +%s)}
    echo "conformance check, seed $seed"
    ../shared/conformance/check build/berth --seed "$seed" --machines 300
    ../shared/conformance/planted build/berth --seed "$seed" --rounds 100
    ../shared/conformance/cases build/berth ../shared/cases/one-host.json
    ../shared/conformance/cases build/berth ../shared/cases/cluster.json
}

run_tests() {
    case ${1:-} in
    sanitized | guest | kube | slurm | install | conformance | system)
        suite=$1
        shift
        ;;
    all)
        run_tests
        run_tests system
        return
        ;;
    *) suite=quick ;;
    esac
    "prepare_$suite"
    "run_$suite" "$@"
}
