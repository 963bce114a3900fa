#!/bin/sh
# import_image.sh NAME CONFIG PROGRAM...: inside the guest, gives the runtime an image of programs and their libraries.
# CONFIG is the image's, as a JSON object.
set -eu
name=$1 config=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p root/usr/bin root/tmp
ln -s usr/bin root/bin
for program; do
    cp "$program" root/usr/bin/
    ldd "$program" 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp --parents -t root
done
[ ! -e root/usr/bin/busybox ] || chroot root /usr/bin/busybox --install -s /usr/bin
tar -C root -cf layer.tar .

cat >config.json <<END
{"architecture": "amd64", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]}}
END
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [\"$name\"]}]" >manifest.json
tar -cf image.tar manifest.json config.json layer.tar
if [ -e /etc/crio ]; then
    skopeo copy --quiet docker-archive:image.tar "containers-storage:[overlay@/var/lib/containers/storage]$name"
else
    ctr --namespace k8s.io images import image.tar
fi
