#!/bin/sh
# Runs the README's two commands in a Debian root that has nothing installed.
set -eu
cd "$(dirname "$0")/../.."

if [ "$(id -u)" != 0 ] || ! unshare --mount true 2>/dev/null; then
    echo "SKIPPED: the fresh root, which needs root and a mount namespace"
    exit 0
fi
if ! command -v debootstrap >/dev/null; then
    echo "installing debootstrap"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y debootstrap >/dev/null
fi

# The release and the mirror are this machine's own.
# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" | head -n 1)
proxy=$(apt-config dump --format '%v%n' Acquire::http::Proxy | head -n 1)
case $proxy in http*) export http_proxy="$proxy" ;; esac

root=$(mktemp -d "${TMPDIR:-/var/tmp}/berth-root.XXXXXX")
trap 'rm -rf --one-file-system "$root" "$root.log"' EXIT
chmod 755 "$root"
echo "bootstrapping Debian $release"
unshare --mount debootstrap --variant=minbase "$release" "$root" "$mirror" >"$root.log" 2>&1 || {
    tail -n 20 "$root.log"
    exit 1
}
cp /etc/hosts /etc/resolv.conf "$root/etc/"
echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/no-sync"
mkdir "$root/berth"
git ls-files -z | tar --null -cf - -T - | tar -xf - -C "$root/berth"

# The mounts end with the namespace. The second command is a user's, once root has installed what it needs.
# shellcheck disable=SC2016 # the inner shell expands these
unshare --mount sh -ec '
    mount -t proc proc "$1/proc"
    mount --rbind /sys "$1/sys"
    mount --rbind /dev "$1/dev"
    exec chroot "$1" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root http_proxy="${http_proxy:-}" sh -ec "
        cd /berth
        ./dev demo
        ./dev test --collect-only
        useradd --create-home user
        chown -R user /berth
        su user -c \"./dev test\"
    "
' sh "$root" >"$root.log" 2>&1 || {
    tail -n 60 "$root.log"
    exit 1
}
grep -E '^(dev: installing|Cpus_allowed_list)' "$root.log"
grep 'vf ens1f0v0 is remote, distance 21' "$root.log"
tail -n 1 "$root.log"
