# shellcheck shell=bash
# Commands and flags come from the program's own help.
_verglas() {
  local words help=--help word=${COMP_WORDS[COMP_CWORD]}
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    words=$("$1" --help | awk '$1 == "verglas" { print $2 }')
  elif [[ $word == -* ]]; then
    [[ ${COMP_WORDS[1]} != refine ]] || help=--help-all
    words=$("$1" "${COMP_WORDS[1]}" "$help" 2>/dev/null | awk '/^Refused/ { exit } $1 ~ /^--[A-Za-z0-9_]+$/ { print $1 }')
  else
    return
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _verglas verglas
