# shellcheck shell=sh
# ./dev build and ./dev demo.

# compile FOLDER [MESON OPTION...]. Quiet unless it fails.
compile() {
    folder=$1
    shift
    say "dev: building in $folder/"
    if [ -e "$folder/build.ninja" ]; then
        log=$(meson configure "$folder" "$@" 2>&1) || log=$(meson setup --wipe "$folder" "$@" 2>&1)
    else
        log=$(meson setup "$folder" "$@" 2>&1)
    fi && log=$(ninja -C "$folder" 2>&1) && return 0
    printf '%s\n' "$log" | grep -v '^\[[0-9]*/[0-9]*\] ' >&2
    exit 1
}

compile_for_tests() { compile "$@" -Dtests=true -Dkube=enabled -Dslurm=enabled; }

build() {
    need_to_build
    need_for_kube
    install_missing
    compile build -Dbuildtype=release -Dkube=enabled
}

show() {
    printf '\n$ berth %s\n' "$*"
    build/berth "$@"
}

demo() {
    build
    BERTH_STATE=$(mktemp -d)
    export BERTH_STATE
    trap 'rm -rf "$BERTH_STATE"' EXIT
    echo "A job on this host. The kernel's own record shows where it may run:"
    show run --verbose --cores 1 --mem 256M --policy cpu=single-numa-node,memory=single-numa-node -- \
        grep Cpus_allowed_list /proc/self/status 2>&1

    rm -rf "$BERTH_STATE"
    set -- --machine examples/machines/edge.yaml
    printf '\nAn edge server, whose only NIC is on its smallest node:\n'
    show topo "$@"
    set -- "$@" --cpus 8 --hugepages 1Gi=32Gi --device vf=1
    printf '\nOne policy for all resources refuses a 5G network function:\n'
    show plan "$@" --policy single-numa-node || [ $? = 69 ]
    printf '\nA policy for each keeps its CPUs with its huge pages, and lets only the NIC be remote:\n'
    show plan "$@" --policy cpu=single-numa-node,memory=single-numa-node,vf=best-effort
}
