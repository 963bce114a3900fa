# shellcheck shell=sh
# ./dev package and ./dev test install.

need_to_package() {
    need_to_build
    need_for_kube
    need build-essential test -d /usr/share/build-essential
    need debhelper has dh
}

# copy_sources FOLDER: the working tree, less what was built in it.
copy_sources() {
    mkdir -p "$1"
    tar -c --exclude=./.git --exclude=./build --exclude='./build-*' --exclude=__pycache__ --exclude='.*_cache' . |
        tar -x --no-same-owner -C "$1"
}

# build_packages FOLDER [OPTION OF dpkg-buildpackage...]. Quiet unless it fails. The tree stays in FOLDER/source.
build_packages() (
    rm -rf "$1"
    copy_sources "$1/source"
    cd "$1/source" || exit
    shift
    cp -R packaging/debian debian
    log=$(dpkg-buildpackage --build=binary --no-sign "$@" 2>&1) && exit 0
    printf '%s\n' "$log" | tail -n 60 >&2
    exit 1
)

package() {
    need_to_package
    install_missing
    say "dev: building in build-packages/"
    build_packages build-packages "$@"
    rm -rf build-packages/source
    ls build-packages/*.deb
}

test_install() {
    need_to_package
    for tool in git lintian mmdebstrap rpmlint; do
        need "$tool" has "$tool"
    done
    need rpm has rpmbuild
    need man-db has man
    need systemd has systemd-analyze
    install_missing
    as_root env PATH="$PATH" tests/system/run.sh "$@"
}
