#compdef PROGRAM
# zsh completion for PROGRAM, made from its --help.

_PROGRAM_offer() {
    local option expl
    local -a ledger names
    case $1 in
    @file) _files ;;
    @folder) _files -/ ;;
    @process) _pids ;;
    @grant)
        for option in --state --machine --config; do
            (( $+opt_args[$option] )) && ledger+=($option ${(Q)opt_args[$option]})
        done
        names=(${(f)"$($program list $ledger 2>/dev/null | sed -n '/^\(NAME\|WAITING\)  *USER/,/^$/{//d;s/  .*//p}')"})
        _wanted grants expl grant compadd -a names
        ;;
    @policy)
        compset -P '*,'
        compset -P '*=' || names=(RESOURCES)
        _PROGRAM_offer $names POLICIES
        ;;
    *)
        local result=1
        _description values expl value
        compadd $expl -S '' -- ${(M)@:#*[:=]} && result=0
        compadd $expl -- ${@:#*[:=]} && result=0
        return result
        ;;
    esac
}

_PROGRAM() {
    local -A table=(
        # TABLE
    )
    local program=${(Q)words[1]} command curcontext=$curcontext
    local -a summaries=(${(f)table[commands]})

    if (( $#summaries )); then
        if (( CURRENT == 2 )) || [[ $CURRENT == 3 && $words[2] == help ]]; then
            if [[ $PREFIX == -* ]]; then
                _PROGRAM_offer --help --version
            else
                _describe command summaries
            fi
            return
        fi
        command=$words[2]
        curcontext=${curcontext%:*:*}:PROGRAM-${command}:
        shift words
        (( CURRENT-- ))
    fi
    local dashes=$words[(i)--] options="$command options" rest="$command rest"
    if (( dashes < CURRENT && $+table[$rest] )); then
        shift $dashes words
        (( CURRENT -= dashes ))
        _normal
    elif (( $+table[$options] )); then
        _arguments -S ${(f)table[$options]}
    fi
}

_PROGRAM "$@"
