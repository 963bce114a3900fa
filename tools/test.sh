# shellcheck shell=sh
# ./dev test.

run_pytest() { BERTH_BUILD=$folder PYTHONDONTWRITEBYTECODE=1 "$python" -m pytest -q "$@"; }

# The image is named after its recipe, so a changed recipe builds a new one.
find_guest() {
    BERTH_GUEST=$cache/guest-$(cat tests/guest/image/* | cksum | cut -d ' ' -f 1)
    export BERTH_GUEST
    if [ ! -d "$BERTH_GUEST" ]; then
        need mmdebstrap has mmdebstrap
        need e2fsprogs test -x /sbin/mke2fs
        install_missing
        say "dev: building the guest's image in $BERTH_GUEST, once, as root"
        mkdir -p "$cache"
        as_root tests/guest/image/build.sh "$BERTH_GUEST"
    fi
}

# test_apart guest|kube [ARG...]
test_apart() {
    suite=$1
    shift
    [ "$suite" = guest ] || find_kubernetes
    find_guest
    compile_for_tests build -Dbuildtype=release
    run_pytest -o "testpaths=tests/$suite" "$@"
}

need_for_slurm() {
    for daemon in slurmctld slurmd; do
        need "$daemon" test -x "/usr/sbin/$daemon"
    done
    need munge test -x /usr/sbin/munged
    need slurm-client has sbatch
    need iproute2 has ip
}

test_slurm() {
    need_for_slurm
    install_missing
    find_guest
    compile_for_tests build -Dbuildtype=release
    as_root env BERTH_BUILD="$folder" BERTH_GUEST="$BERTH_GUEST" PYTHONDONTWRITEBYTECODE=1 \
        "$python" -m pytest -q -o testpaths=tests/slurm "$@"
}

run_tests() {
    need_to_test
    install_missing
    if [ "${1:-}" = guest ] || [ "${1:-}" = kube ]; then
        test_apart "$@"
        return
    fi
    if [ "${1:-}" = slurm ]; then
        shift
        test_slurm "$@"
        return
    fi
    if [ "${1:-}" = install ]; then
        shift
        test_install "$@"
        return
    fi
    if [ "${1:-}" = sanitized ]; then
        shift
        compile_sanitized
    else
        compile_for_tests build -Dbuildtype=release
    fi
    run_pytest -n auto --maxprocesses 8 --ignore tests/guest --ignore tests/kube --ignore tests/slurm "$@"
}
