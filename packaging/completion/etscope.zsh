#compdef etscope
# zsh completion for etscope. Commands, flags and choices come from the program's own help.

local program=${(Q)~words[1]} help line flag value about
local -a commands specs match mbegin mend
help=$($program --help 2>/dev/null) || return
commands=(${(f)"$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\)  */\1:/p' <<<$help)"})

if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command commands
elif ((CURRENT > 2)) && [[ -n ${(M)commands:#${words[2]}:*} ]]; then
    help=$($program $words[2] --help)
    shift words
    ((CURRENT--))
fi

# A description starts in column 31, on its flag's line or the next.
for line in ${(M)${(f)${help//$'\n'${(l:30:):-}/$'\t'}}:#  -*}; do
    [[ $line == *$'\t'* ]] || line=$line[1,30]$'\t'$line[31,-1]
    about=${line#*$'\t'}
    case ${line%%$'\t'*} in
    (*\{*) value=":choice:(${${${line#*\{}%%\}*}//,/ })" ;;
    (*' PATH'*) value=':path:_files' ;;
    (*[a-z0-9]' '(Needs|Excludes):*) value= ;;
    (*[a-z0-9]' '[A-Z]*) value=':value: ' ;;
    (*) value= ;;
    esac
    for flag in ${(s:,:)${${=line}[1]}}; do
        specs+=("*${flag}${value:+=}[${about//(#b)([][:])/\\$match[1]}]$value")
    done
done
_arguments $specs '*:path:_files'
