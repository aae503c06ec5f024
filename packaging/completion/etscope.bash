# bash completion for etscope. Commands, flags and choices come from the program's own help.

_etscope() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 help commands words
    help=$("$program" --help 2>/dev/null) || return
    commands=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$help")
    if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
        help=$("$program" "${COMP_WORDS[1]}" --help)
    fi
    # Bash makes three words of --flag=value.
    if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi

    words=$(awk -F '[{}]' -v flag="  $previous " 'index($0, flag) == 1 { gsub(/,/, " ", $2); print $2 }' <<<"$help")
    if [[ -z $words && $current == -* ]]; then
        words=$(sed -n 's/^  \(-[-a-z0-9,]*\).*/\1/p' <<<"$help" | tr , ' ')
    elif [[ -z $words && $COMP_CWORD == 1 ]]; then
        words=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# Where nothing above fits, file names do.
complete -o default -F _etscope etscope
