#!/bin/sh
# run.sh [PART...]: builds and installs the working tree in each way that docs/install.md tells of. Needs root.
# The parts are clone, packages, libraries and pip. They run side by side, and compile once each, without optimising.
set -eu
cd "$(dirname "$0")/../.."

. tools/setup.sh
. tools/package.sh
. tests/install/root.sh
. tests/install/clone.sh
. tests/install/packages.sh
. tests/install/libraries.sh

fail() {
    say "FAILED: $*"
    exit 1
}

# A part's log is shown only if it fails, but for these lines.
passed() { echo "ok: $*"; }

# shown WORDS: the block of docs/install.md or docs/library.md that has them, as a script for one who needs no sudo.
shown() {
    awk -v words="$1" '
        /^```$/ && index(block, words) { printf "%s", block; found = 1 }
        /^```/ { block = ""; inside = $0 == "```sh"; next }
        inside { gsub(/sudo /, ""); block = block $0 "\n" }
        END { if (!found) print "echo the manual has no block with " words "; exit 1" }
    ' docs/install.md docs/library.md
}

[ $# != 0 ] || set -- clone packages libraries pip
for part; do
    case $part in
    clone | packages | libraries | pip) ;;
    *) fail "found \"$part\"; expected clone, packages, libraries or pip" ;;
    esac
done
if ! unshare --mount true 2>/dev/null; then
    skip machine "installing, which needs root and a mount namespace"
    exit 0
fi

work=$(mktemp -d "${TMPDIR:-/var/tmp}/berth-install.XXXXXX")
trap 'wait; rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$work"

# A repository with the working tree as its one commit, so that changes are tested before they are committed.
copy_sources "$work/origin"
git -C "$work/origin" init --quiet
git -C "$work/origin" add --all
git -C "$work/origin" -c user.name=test -c user.email=test@berth.invalid commit --quiet --message 'The working tree'

started=
for part; do
    "check_$part" >"$work/$part.log" 2>&1 </dev/null &
    started="$started $!"
done
failures=0
for process in $started; do
    if wait "$process"; then
        grep -E '^(ok|SKIPPED): ' "$work/$1.log"
    else
        tail -n 60 "$work/$1.log"
        echo "FAILED: $1"
        failures=$((failures + 1))
    fi
    shift
done
[ $failures = 0 ]
