# shellcheck shell=sh
# ./dev fuzz, and the build that it shares with ./dev test sanitized.

need_sanitizers() {
    need_to_test
    need clang has clang
    install_missing
    # Debian's clang leaves the sanitizers and the symbolizer to packages of their own.
    version=$(clang -dumpversion | cut -d . -f 1)
    need "libclang-rt-$version-dev" test -e "$(clang -print-file-name=include)/fuzzer/FuzzedDataProvider.h"
    need "llvm-$version" test -x "$(clang -print-prog-name=llvm-symbolizer)"
    install_missing
}

compile_sanitized() {
    folder=build-sanitized
    # Meson keeps the compiler that a folder was set up with.
    grep -qs 'command = .*clang ' "$folder/build.ninja" || rm -rf "$folder"
    # Loops end at `items + count` also where both are 0. C2y allows that, and pointer-overflow does not.
    # Tracing comparisons slows every test, and the fuzzer has the parsers' words in a dictionary.
    (CC=clang && export CC && compile_for_tests "$folder" -Dfuzz=true -Ddebug=true -Doptimization=1 \
        -Db_sanitize=address,undefined -Db_lundef=false \
        -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -fno-sanitize-coverage=trace-cmp')
    export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 LSAN_OPTIONS=print_suppressions=0
}

# fuzz_target TARGET ARG...: sets `tried` and `accepted`, or shows the fault and exits.
fuzz_target() {
    name=$1
    shift
    log=$folder/fuzz/$name.log
    FUZZ_TARGET=$name "$folder/tests/fuzz/berth-fuzz" -close_fd_mask=2 -timeout=60 -max_len=4096 -mutate_depth=2 \
        -artifact_prefix="$folder/fuzz/$name-" -print_funcs=0 -reload=0 "$@" >"$log" 2>&1 || {
        grep -av '^#[0-9]*	' "$log" >&2
        say "dev: $name failed. To repeat that: FUZZ_TARGET=$name $folder/tests/fuzz/berth-fuzz FILE"
        exit 1
    }
    tried=$(awk '$1 == "tried" { print $2 }' "$log")
    accepted=$(awk '$1 == "tried" { print $4 }' "$log")
}

# A seed that its parser no longer takes would leave the fuzzer at the door. Those named bad-* once showed a fault.
check_seeds() {
    # shellcheck disable=SC2046 # the seeds' names have no blanks
    fuzz_target "$1" $(find "tests/fuzz/seeds/$1" ! -type d ! -name 'bad-*')
    [ "$accepted" = "$tried" ] && return 0
    say "dev: $1 took only $accepted of its $tried seeds"
    exit 1
}

# The words that a parser knows are the short strings in its source.
write_dictionary() {
    export FUZZ_WORDS="$folder/fuzz/$1.dict"
    # shellcheck disable=SC2086 # patterns
    (cd src && grep -ho '"[-#A-Za-z0-9_./:= ]\{2,32\}"' $2) | grep -v '\.h"$\| .* ' |
        sort -u >"$FUZZ_WORDS"
}

# fuzz [TARGET] [SECONDS]. Without SECONDS, a fixed number of inputs from a fixed seed.
fuzz() {
    only=all
    case ${1:-0} in *[!0-9]*) only=$1 && shift ;; esac
    if [ "$only" != all ] && ! grep -q "^$only " tests/fuzz/targets; then
        say "dev: expected one of these targets: $(awk '!/^#/ { printf "%s ", $1 }' tests/fuzz/targets)"
        exit 2
    fi
    need_sanitizers
    compile_sanitized
    mkdir -p "$folder/fuzz"
    total=0
    printf '%-12s %9s %9s %7s\n' target tried accepted edges
    while read -r target runs sources; do
        case $target in '#'*) continue ;; esac
        [ "$only" = all ] || [ "$only" = "$target" ] || continue
        check_seeds "$target"
        write_dictionary "$target" "$sources"
        # A timed run goes on from what earlier ones found.
        corpus=$folder/fuzz/$target${1:+-kept}
        [ -n "${1:-}" ] || rm -rf "$corpus"
        mkdir -p "$corpus"
        length="-seed=1 -runs=$runs"
        # shellcheck disable=SC2086 # two words
        fuzz_target "$target" ${1:+-max_total_time=}${1:-$length} -dict="$FUZZ_WORDS" \
            "$corpus" "tests/fuzz/seeds/$target"
        printf '%-12s %9d %9d %7d\n' "$target" "$tried" "$accepted" "$(awk '$2 == "DONE" { print $4 }' "$log")"
        total=$((total + tried))
    done <tests/fuzz/targets
    say "dev: $total inputs tried, and no fault"
}
