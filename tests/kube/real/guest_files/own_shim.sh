#!/bin/sh
# Stands in for containerd's shim, and gives each container one of its own.
# A container's shim waits 100 ms for its pod's, and then takes over the socket. Under emulation that happens often,
# and the next containerd kills the sandboxes that it can no longer find.
set -eu
case " $* " in
*" start "*) sed -i "s/\"annotations\":{/&\"io.containerd.runc.v2.group\":\"${PWD##*/}\",/" config.json ;;
esac
exec containerd-shim-runc-v2 "$@"
