# shellcheck shell=sh disable=SC2154 # run.sh sets $work
# Debian roots that have nothing installed.

# The release and the mirror are this machine's own.
bootstrap() {
    # shellcheck source=/dev/null
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    # shellcheck disable=SC2016 # apt expands this
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" | head -n 1)
    unshare --mount mmdebstrap --quiet --variant=minbase --skip=cleanup/apt/lists --dpkgopt=force-unsafe-io \
        "$release" "$work/unfinished" "deb $mirror $release main"
    apt-config dump Acquire::http::Proxy >"$work/unfinished/etc/apt/apt.conf.d/proxy"
    cp /etc/hosts /etc/resolv.conf "$work/unfinished/etc/"
    useradd --prefix "$work/unfinished" --create-home user
    mv "$work/unfinished" "$work/bare"
}

# fresh_root NAME: sets $root to a copy of the one bare root, which the first caller makes.
fresh_root() {
    root=$work/$1
    (
        flock 9
        [ -d "$work/bare" ] || bootstrap
    ) 9>"$work/lock"
    cp -a "$work/bare" "$root"
    cp tests/install/installed.sh "$root/"
}

# inside COMMAND...: runs it in $root. The mounts end with the namespace.
inside() {
    # shellcheck disable=SC2016 # the inner shell expands these
    unshare --mount sh -ec '
        mount -t proc proc "$0/proc"
        mount --rbind /sys "$0/sys"
        mount --rbind /dev "$0/dev"
        mount -t tmpfs tmpfs "$0/dev/shm"
        exec chroot "$0" env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
            DEBIAN_FRONTEND=noninteractive http_proxy="${http_proxy:-}" "$@"
    ' "$root" "$@"
}

install_inside() { inside apt-get install -qq -y --no-install-recommends "$@" >/dev/null; }

as_user() { inside su --login user --command "$1"; }

# check_units FOLDER: with this machine's systemd, and the programs and man pages of $root in place of its own.
check_units() {
    # shellcheck disable=SC2016 # the inner shell expands these
    findings=$(unshare --mount sh -ec '
        mount --bind "$0$1/sbin" "$1/sbin"
        MANPATH=$0$1/share/man systemd-analyze verify "$0$1"/lib/systemd/system/berthd.s* 2>&1
    ' "$root" "$1") || findings="it failed. $findings"
    [ -z "$findings" ] || fail "systemd-analyze verify: $findings"
}
