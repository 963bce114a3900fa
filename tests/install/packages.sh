# shellcheck shell=sh disable=SC2154 # run.sh sets $work, and root.sh $root
# The Debian packages from build to purge, and the RPM spec as far as Debian can take it.

python_job='import berth, os
with berth.grant(cpus=1) as grant:
    assert os.sched_getaffinity(0) == set(grant.cpus) and len(grant.cpus) == 1'

check_pip() {
    CFLAGS=-O0 /usr/bin/python3 -m pip install -q --no-index --root-user-action ignore --target "$work/site" "git+file://$work/origin"
    BERTH_STATE=$work/pip-state PYTHONPATH=$work/site /usr/bin/python3 -c "$python_job"
    passed "pip installs the package from a git URL with its own library, and a program takes a grant"
}

# A mock of the tool by which the packages' scripts start and stop units.
record_unit_calls() {
    mkdir -p "$root/run/systemd/system"
    printf '#!/bin/sh\necho "$*" >>/calls\n' >"$root/usr/local/sbin/deb-systemd-invoke"
    chmod +x "$root/usr/local/sbin/deb-systemd-invoke"
    ln -s /bin/true "$root/usr/local/sbin/systemctl"
    echo 'DPkg::Path "";' >"$root/etc/apt/apt.conf.d/path"
    : >"$root/calls"
}

expect_unit_calls() {
    [ "$(cat "$root/calls")" = "$1" ] || fail "expected \"$1\" of systemd; found \"$(cat "$root/calls")\""
    : >"$root/calls"
}

check_life_of_packages() {
    fresh_root packages
    mkdir "$root/build-packages"
    cp build-packages/*.deb "$root/build-packages"
    echo 'APT::Get::Assume-Yes "true"; APT::Install-Recommends "false";' >"$root/etc/apt/apt.conf.d/unattended"
    record_unit_calls
    inside sh -ec "$(shown 'dev package' | tail -n 1)" >/dev/null
    as_user '/installed.sh job /usr'
    inside sh -c 'apt-get install -qq /build-packages/*.deb >/dev/null'
    expect_unit_calls "$(printf 'start berthd.%s\n' socket service)"
    [ "$(find "$root/etc/systemd" -name 'berthd*' | wc -l)" = 2 ] || fail "installing did not enable berthd"
    as_user '/installed.sh parts /usr'
    check_units /usr
    passed "the packages alone, in a bare Debian: a job runs, and berthd is enabled and started"

    install_inside gcc libc6-dev pkgconf bash-completion zsh
    as_user '/installed.sh library /usr'
    as_user '/installed.sh manual /usr'
    passed "the examples compile and run with libberth-dev, and both shells find their files"

    as_user "python3 -c '$python_job'"
    passed "a Python program takes a grant with python3-berth"

    inside sh -c 'dpkg --install /build-packages/berth_*.deb'
    expect_unit_calls "$(printf '%s\n' 'start berthd.socket' 'restart berthd.service')"
    inside dpkg --purge berth berth-kube berth-slurm libberth0 libberth-dev python3-berth
    expect_unit_calls "$(printf 'stop berthd.%s\n' service socket)"
    [ -z "$(find "$root/usr" "$root/etc" -name '*berth*')" ] || fail "purging left files"
    passed "an upgrade restarts berthd; purging stops it, and leaves no file"
}

check_rpm() {
    # The spec's BuildRequires are Fedora's names, which Debian's rpm does not know.
    HOME=$work sh -ec "
        rpmbuild() {
            command rpmbuild --quiet --nodeps --load tests/install/rpm.macros --define '_topdir $work/rpmbuild' \
                --define '_dbpath $work/rpmbuild/database' --define 'compiled $(echo "$PWD"/build-packages/source/obj-*)' \"\$@\"
        }
        $(shown rpmbuild)"
    rpmlint --config tests/install/rpmlint.toml "$work"/rpmbuild/RPMS/*/*.rpm >"$work/rpmlint" || fail "$(cat "$work/rpmlint")"
    passed "rpmbuild, with a model of Fedora's macros; rpmlint, filtered: $(grep -o '[0-9]* packages.*warnings' "$work/rpmlint")"
}

check_packages() {
    git clone --quiet "file://$work/origin" "$work/tree"
    cd "$work/tree" || exit
    DEB_BUILD_OPTIONS='noopt noautodbgsym' sh -ec "$(shown 'dev package' | head -n 1)"
    lintian --fail-on error,warning,override build-packages/*.changes
    passed "lintian has no error, warning or override for $(cd build-packages && echo ./*.deb | sed 's,\./,,g; s/_[^ ]*//g')"
    check_life_of_packages
    check_rpm
}
