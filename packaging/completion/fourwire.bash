# shellcheck shell=bash
# Bash completion for fourwire. The program itself says what may come next.

_fourwire() {
    # COMP_WORDS is split at colons, so the line is split again, at spaces that are not escaped.
    local words word kind
    # shellcheck disable=SC2162
    read -a words <<<"${COMP_LINE:0:COMP_POINT}x"
    words[-1]=${words[-1]%x}
    words=("${words[@]/#\~\//$HOME/}")
    COMPREPLY=()

    {
        read -r kind
        while IFS=$'\t' read -r word _; do
            if [[ $kind == remote ]]; then
                # The shell replaces only what follows the colon, and a peer's names must stay text.
                [[ $COMP_WORDBREAKS != *:* ]] || word=${word#"${words[-1]%:*}:"}
                printf -v word %q "$word"
            fi
            COMPREPLY+=("$word")
        done
    } < <("${words[0]}" complete -- "${words[@]:1}" 2>/dev/null)

    local peers=${#COMPREPLY[@]}
    case $kind in
    files) mapfile -t -O "$peers" COMPREPLY < <(compgen -f -- "$2") ;;
    folders) mapfile -t -O "$peers" COMPREPLY < <(compgen -d -- "$2") ;;
    esac
    if ((${#COMPREPLY[@]} > peers)); then
        compopt -o filenames
    elif [[ ${COMPREPLY[0]-} == *[:/] ]]; then
        compopt -o nospace
    fi
}

complete -F _fourwire fourwire
