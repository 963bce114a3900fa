# bash completion for PROGRAM, made from its --help.

# Offers those of its arguments that `cur` begins. They may be users' names, so they are never expanded.
_PROGRAM_match() {
    local word
    for word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
    [[ ${COMPREPLY[0]-} != *[:=] ]] || compopt -o nospace
}

_PROGRAM_grants() {
    local name
    while read -r name; do
        printf -v name %q "$name"
        _PROGRAM_match "$name"
    done < <("${words[0]}" list "${ledger[@]}" 2>/dev/null | sed -n '/^\(NAME\|WAITING\)  *USER/,/^$/{//d;s/  .*//p}')
}

# shellcheck disable=SC2086 # one word for each choice
_PROGRAM_offer() {
    local before=${cur%"${cur##*[,=]}"}
    case $1 in
    @file) _filedir ;;
    @folder) _filedir -d ;;
    @process) _pids ;;
    @grant) _PROGRAM_grants ;;
    @policy)
        cur=${cur#"$before"}
        [[ $before == *= ]] || _PROGRAM_match RESOURCES
        _PROGRAM_match POLICIES
        # bash replaces only what follows the last equals sign.
        COMPREPLY=("${COMPREPLY[@]/#/${before##*=}}")
        ;;
    *) _PROGRAM_match $1 ;;
    esac
}

# Hands the rest of the line to the completion of the command that starts at this index of `words`.
_PROGRAM_command() {
    local whole=${words[*]:0:$1} offset=0 length=0
    whole=${whole// /}
    # COMP_WORDS is also split at each = and :
    while ((length < ${#whole})); do
        local word=${COMP_WORDS[offset++]// /}
        ((length += ${#word}, offset < COMP_CWORD)) || break
    done
    _command_offset "$offset"
}

_PROGRAM() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return
    local -A table=(
        # TABLE
    )
    local command='' index=1 operand=0 ledger=()

    if [[ ${table[commands]} ]]; then
        [[ $cword == 1 || ${words[1]} != help ]] || ((index++))
        if ((cword == index)); then
            _PROGRAM_offer "${table[commands]}"
            [[ $cur != -* ]] || _PROGRAM_offer '--help --version'
            return
        fi
        command=${words[index++]}
    fi
    for (( ; index < cword; index++)); do
        case ${words[index]} in
        --)
            if [[ ${table["$command rest"]-} ]]; then
                _PROGRAM_command $((index + 1))
                return
            fi
            ;;
        --state=* | --machine=* | --config=*) ledger+=("${words[index]}") ;;
        --state | --machine | --config) ledger+=("${words[index]}" "${words[++index]}") ;;
        -*) [[ ! ${table["$command ${words[index]}"]+set} ]] || ((index++)) ;;
        *)
            [[ ${table["$command $operand"]-} != @command ]] || break
            ((operand++))
            ;;
        esac
    done

    if ((index < cword)); then
        _PROGRAM_command "$index"
    elif [[ $prev == --* && ${table["$command $prev"]+set} ]]; then
        _PROGRAM_offer "${table["$command $prev"]}"
    elif [[ $cur == -* || ! ${table["$command $operand"]-} ]]; then
        [[ $split == true ]] || _PROGRAM_offer "${table["$command options"]-}"
    elif [[ ${table["$command $operand"]} == @command ]]; then
        _PROGRAM_command "$index"
    else
        _PROGRAM_offer "${table["$command $operand"]}"
    fi
}

complete -F _PROGRAM PROGRAM
