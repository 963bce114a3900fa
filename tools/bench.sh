# shellcheck shell=sh
# ./dev bench.

run_bench() { BERTH_BUILD=build PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 "$python" -m "$@"; }

bench() {
    if [ "${1:-}" = kube ]; then
        shift
        build
        find_kubernetes
        set -- bench.kube "$@"
    elif [ "${1:-}" = soak ]; then
        shift
        prepare_quick
        set -- bench.soak "$@"
    else
        need_for_slurm
        need hyperfine has hyperfine
        need jq has jq
        need parallel has parallel
        need task-spooler has tsp
        need time test -x /usr/bin/time
        prepare_quick
        set -- bench "$@"
    fi
    run_bench "$@"
}
