#!/bin/sh
# installed.sh job|parts|library|manual PREFIX: what a user does with an installed berth. It runs inside a fresh root.
set -eux
prefix=$2

job() {
    # shellcheck disable=SC2016 # the job expands this
    berth run --cpus 1 --mem 64M --name first -- sh -c 'grep -x "Cpus_allowed_list:.$BERTH_CPUS" /proc/self/status'
    berth history | grep '^first '
    "$prefix/sbin/berthd" --version
}

parts() {
    berth-kube describe | grep -q berth/machine
    for plugin in spank_berth job_submit_berth; do
        ldd "$prefix"/lib/*/berth/$plugin.so | grep 'libhwloc.* => /'
    done
}

library() {
    examples=$prefix/share/doc/berth/examples
    for source in "$examples"/*.c; do
        # shellcheck disable=SC2046 # one word for each flag
        cc -Wall -Wextra -Werror -pthread "$source" -o "$(basename "$source" .c)" $(pkg-config --cflags --libs berth)
    done
    ldd plan | grep "libberth.so.0 => ${prefix%/usr}/lib/"
    edge=$examples/machines/edge.yaml
    ./plan "$edge" cpus 8 hugepages 1Gi=32Gi device vf=1 | grep -x 'task 0: 8 CPUs on node 1, ens1f0v0'
    ./headroom "$edge" cores 3 policy single-numa-node | grep '^8 jobs fit'
    ./threads | grep '^thread 0 runs on CPU'
    berth history | grep ' \./threads$'
}

manual() {
    for page in 1/berth 3/libberth 5/berth-config 5/berth-machine 5/berth-request 8/berthd 8/berth-kube 8/berth-slurm; do
        ls "$prefix/share/man/man$page.${page%/*}"*
    done
    ls "$prefix/share/doc/berth/docs/install.md" "$prefix/share/berth/schemas/request.schema.json"
    for program in berth berthd berth-kube; do
        bash -c ". /usr/share/bash-completion/bash_completion; _completion_loader $program; complete -p $program" |
            grep -e "-F _$program "
        zsh -c "autoload compinit; compinit -D; print \$_comps[$program]" | grep -x "_$program"
    done
}

"$1"
