# shellcheck shell=sh disable=SC2154 # run.sh sets $work, and root.sh $root
# The README's commands and meson install, from a clone in a bare Debian.

check_clone() {
    fresh_root clone
    git clone --quiet "file://$work/origin" "$root/berth"

    inside env CFLAGS=-O0 /berth/dev demo >"$work/demo"
    grep Cpus_allowed_list "$work/demo"
    grep 'vf ens1f0v0 is remote, distance 21' "$work/demo"
    passed "./dev demo sets itself up in a bare Debian $(cat "$root/etc/debian_version")"

    inside sh -ec "cd /berth; $(shown 'meson install')" >/dev/null
    inside sh -ec "cd /berth; $(shown examples/plan.c)" | grep 'task 0: 8 CPUs on node 1'

    # The second run is a user's, once root has installed what it needs.
    inside /berth/dev test --collect-only -qq
    inside chown -R user /berth
    # ./dev has to have installed every tool that these use, in CI or not.
    sample='tests/api/test_library.py tests/cli/output/test_formats.py tests/meta/test_man_pages.py'
    as_user "BERTH_REQUIRE=tools /berth/dev test $sample" >"$work/tests" || fail "$(cat "$work/tests")"
    passed "./dev test sets itself up, and needs no root: $(tail -n 1 "$work/tests")"

    # What is installed must not lean on the tree that it came from.
    mv "$root/berth" "$root/away"
    for check in job parts library manual; do
        as_user "/installed.sh $check /usr/local"
    done
    check_units /usr/local
    passed "meson install: a job runs, the examples compile and run, both shells find their files, the units verify"

    mv "$root/away" "$root/berth"
    inside ninja -C /berth/build uninstall
    inside ldconfig
    left=$(find "$root/usr/local" -ipath "$root/usr/local/*berth*" ! -type d)
    [ -z "$left" ] || fail "uninstalling left $left"
    passed "ninja uninstall leaves no file"
}
