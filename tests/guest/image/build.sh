#!/bin/sh
# build.sh FOLDER: makes QEMU, a kernel and a Debian root for the NUMA guest. Needs root and mmdebstrap.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
target=$1
# The first release whose QEMU emulates an SR-IOV NIC. QEMU is only unpacked, so the host keeps its own.
release=trixie

# shellcheck source=/dev/null
host_release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $host_release" | head -n 1)

mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
cd "$work"

bootstrap() {
    folder=$1
    shift
    unshare --mount mmdebstrap --quiet --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt=force-unsafe-io "$@" "$release" "$folder" "deb $mirror $release main"
}

bootstrap qemu --variant=extract --include=qemu-system-x86
bootstrap root --variant=minbase --include=linux-image-amd64,tiny-initramfs,systemd-sysv,udev,dbus,kmod,procps \
    --include=libpam-systemd,dbus-user-session,mpich,libgomp1 \
    --include=python3,numactl,libhwloc15,libjansson4,libsqlite3-0,libyaml-0-2 \
    --include=containerd,runc,iproute2,busybox-static,python3-grpcio,irqbalance \
    --include=conmon,skopeo \
    --include=libcurl3t64-gnutls,libgnutls30t64,libmicrohttpd12t64,libprotobuf-c1 \
    --include=slurmctld,slurmd,slurm-client,slurm-wlm-basic-plugins,libslurm-dev,munge,openmpi-bin,python3-mpi4py

kernel=$(ls root/usr/lib/modules)
chroot root mktirfs -o /tmp/initrd -m no -M no \
    --include-modules=virtio_pci,virtio_blk,virtio_console,crc32c_generic,ext4,9p,9pnet_virtio "$kernel"
install -m 644 root/tmp/initrd initrd
install -m 644 "root/boot/vmlinuz-$kernel" vmlinuz

install -m 755 "$here/agent.py" root/usr/local/sbin/test-agent
install -m 644 "$here/test-agent.service" "$here/test.target" root/etc/systemd/system/
# The tests that need these start them, so that no boot waits for them.
for service in containerd irqbalance munge slurmctld slurmd; do
    rm -f root/etc/systemd/system/*.wants/"$service.service"
done
# Slurm loads only plugins that were built with the headers of its own release.
mkdir include
cp -r root/usr/include/slurm include/
echo guest >root/etc/hostname
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
chroot root groupadd team
for user in user1 user2; do
    chroot root useradd --create-home --groups team "$user"
done
mke2fs -q -t ext4 -E lazy_itable_init=0 -d root root.img 4G
chmod 644 root.img
rm -rf --one-file-system root

trap - EXIT
mv "$work" "$target"
