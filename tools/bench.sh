# shellcheck shell=sh
# ./dev bench.

bench() {
    if [ "${1:-}" = kube ]; then
        shift
        build
        find_kubernetes
        set -- bench.kube "$@"
    elif [ "${1:-}" = soak ]; then
        shift
        need_to_test
        install_missing
        compile_for_tests build -Dbuildtype=release
        set -- bench.soak "$@"
    else
        need_to_test
        need_for_slurm
        need hwloc has hwloc-bind
        need hyperfine has hyperfine
        need jq has jq
        need time test -x /usr/bin/time
        install_missing
        compile_for_tests build -Dbuildtype=release
        set -- bench "$@"
    fi
    BERTH_BUILD=build PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 "$python" -m "$@"
}
