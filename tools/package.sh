# shellcheck shell=sh
# ./dev package.

need_to_package() {
    need_to_build
    need_for_kube
    need build-essential test -d /usr/share/build-essential
    need debhelper has dh
    need dh-python has dh_python3
}

# copy_sources FOLDER: the working tree, less what was built in it.
copy_sources() {
    mkdir -p "$1"
    tar -c --exclude=./.git --exclude=./build --exclude='./build-*' --exclude=__pycache__ --exclude='.*_cache' . |
        tar -x --no-same-owner -C "$1"
}

# package [OPTION OF dpkg-buildpackage...]. Quiet unless it fails.
package() {
    need_to_package
    install_missing
    say "dev: building in build-packages/"
    rm -rf build-packages
    copy_sources build-packages/source
    cp -R packaging/debian build-packages/source/debian
    log=$(cd build-packages/source && dpkg-buildpackage --build=binary --no-sign "$@" 2>&1) || {
        printf '%s\n' "$log" | tail -n 60 >&2
        exit 1
    }
    ls build-packages/*.deb
}
