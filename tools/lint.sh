# shellcheck shell=sh
# ./dev lint and ./dev format.

c_files() { find bench examples include src tests -name '*.[ch]' | sort; }

lint() {
    need_to_lint
    need_sanitizers
    find_ruff
    say "dev: clang-format, shellcheck, ruff, mypy"
    c_files | xargs clang-format --dry-run --Werror
    shellcheck --external-sources --check-sourced dev .ci/run tests/install/*.sh tests/guest/image/*.sh tests/kube/real/guest_files/*.sh deploy/pbs/epilogue \
        manual/template.bash
    ruff check --no-cache --quiet
    ruff format --no-cache --quiet --check
    mypy --python-executable "$python" --no-error-summary
    (CC=gcc && export CC && compile_for_tests build-gcc -Dwerror=true)
    (CC=clang && export CC && compile_for_tests build-clang -Dwerror=true -Dfuzz=true)
    say "dev: clang-tidy"
    findings=$(c_files | grep '\.c$' | xargs -n 4 -P "$(nproc)" clang-tidy -p build-clang --quiet 2>&1) || {
        printf '%s\n' "$findings" | grep -v 'warnings\{0,1\} generated' >&2
        exit 1
    }
    say "dev: no findings"
}

format() {
    need clang-format has clang-format
    install_missing
    find_ruff
    c_files | xargs clang-format -i
    ruff format --no-cache --quiet
}
