# shellcheck shell=sh
# ./dev test system: all suites but the quick one, side by side.

prepare_system() {
    need_for_slurm
    prepare_install
    prepare_sanitized
    prepare_kube
}

# These two share a build.
run_sanitized_and_fuzz() {
    run_sanitized tests
    fuzz
}

# Each half of the Kubernetes suite has a guest of its own.
run_kube_pods() { run_kube --ignore tests/kube/real/test_guest_devices.py; }
run_kube_devices() { run_kube tests/kube/real/test_guest_devices.py; }

run_soak() { run_bench bench.soak 2000; }

# The longest come first.
system_suites='kube_pods sanitized_and_fuzz kube_devices guest install slurm conformance soak'

# A lane runs, one by one, the suites that no other lane has taken.
run_lane() {
    for suite in $system_suites; do
        mkdir "$logs/$suite" 2>/dev/null || continue
        started=$(date +%s)
        "run_$suite" >"$logs/$suite/log" 2>&1 </dev/null &
        # A guest has one core, and its tests have deadlines.
        case $suite in kube_* | guest | slurm) ;; *) renice -n 10 -p $! >/dev/null 2>&1 || true ;; esac
        if wait $!; then verdict=passed; else verdict=FAILED; fi
        echo "dev: $suite $verdict in $(($(date +%s) - started)) s" | tee -a "$logs/verdicts" >>"$logs/$suite/log"
        cat "$logs/$suite/log"
    done
}

run_system() {
    logs=$(mktemp -d)
    trap 'rm -rf "$logs"' EXIT
    for _ in $(seq "$(nproc)" | head -n 4); do
        run_lane &
    done
    wait
    printf '\n'
    cat "$logs/verdicts"
    [ "$(grep -c ' passed in ' "$logs/verdicts")" = "$(echo "$system_suites" | wc -w)" ]
}
