# shellcheck shell=sh disable=SC2154 # run.sh sets $work, and setup.sh $python
# Builds with clang, and with other libraries than this machine's: without the optional ones, and with the newest hwloc.

# configure FOLDER [MESON ARGUMENT...]: pkg-config knows only $work/pc, and Slurm's headers are hidden.
configure() {
    CC=clang PKG_CONFIG_LIBDIR=$work/pc unshare --mount sh -ec 'mount -t tmpfs tmpfs /usr/include/slurm; exec "$@"' sh \
        meson setup "$@" -Dbuildtype=plain
}

offer() {
    for library; do
        cp "$(pkg-config --variable pcfiledir "$library")/$library.pc" "$work/pc/"
        # Only a static link needs what a library uses in turn.
        sed -i '/^Requires.private/d' "$work/pc/$library.pc"
    done
}

check_missing_libraries() {
    for part in kube slurm; do
        configure "$work/with-$part" -D$part=enabled 2>&1 | grep -E 'ERROR.*(libcurl|spank\.h)' ||
            fail "-D$part=enabled did not stop for the lack of its libraries"
    done
    configure "$work/core"
    meson install --quiet -C "$work/core" --destdir "$work/core-installed"
    [ -z "$(find "$work/core-installed" -name '*berth-kube*' -o -name '*berth-slurm*' -o -name '*_berth.so')" ] ||
        fail "an optional part was installed without its libraries"
    BERTH_STATE=$work/state "$work/core/berth" run -- true
    passed "without their libraries berth-kube and the plugins are left out, and the rest builds with clang and runs"
}

check_old_library() {
    offer libcurl libmicrohttpd libnghttp2 gnutls libprotobuf-c
    configure "$work/new-curl" | grep 'berth-kube *: YES'
    sed -i 's/^Version:.*/Version: 7.76.1/' "$work/pc/libcurl.pc"
    configure "$work/old-curl" | grep 'berth-kube *: NO'
    passed "a libcurl that is too old leaves berth-kube out"
}

check_container_sources() {
    mkdir "$work/container"
    # shellcheck disable=SC2046 # one word for each path
    cp -R --parents $(sed -n '/--from/d; s/^COPY \(.*\) [^ ]*$/\1/p' deploy/kubernetes/Containerfile) "$work/container"
    meson setup "$work/container/build" "$work/container" -Dkube=enabled
    passed "Meson is content with the sources that the Containerfile copies"
}

check_newest_hwloc() {
    # A copy has no cache of the topology yet, and so loads hwloc.
    cp "$work/core/berth" "$work/uncached-berth"
    LD_DEBUG=libs "$work/uncached-berth" topo 2>&1 | grep "calling init: $work/.*libhwloc" ||
        fail "berth did not load the newest hwloc"
    BERTH_BUILD=$work/core PYTHONDONTWRITEBYTECODE=1 "$python" -m pytest -q \
        tests/cli/machine/test_discovery.py tests/cli/machine/test_real_machines.py \
        tests/cli/machine/test_topology_cache.py >"$work/discovery" ||
        fail "$(cat "$work/discovery")"
    passed "with hwloc $(pkg-config --modversion "$work/pc/hwloc.pc"): $(tail -n 1 "$work/discovery")"
}

check_libraries() {
    mkdir "$work/pc"
    offer expat hwloc jansson libsystemd sqlite3 yaml-0.1
    if has micromamba; then
        micromamba create -q -y -p "$work/hwloc" -c conda-forge libhwloc
        PKG_CONFIG_PATH=$work/hwloc/lib/pkgconfig offer hwloc
    fi
    check_missing_libraries
    if has micromamba; then
        check_newest_hwloc
    else
        skip tools "the newest hwloc, which micromamba fetches from conda-forge"
    fi
    check_old_library
    check_container_sources
}
