# A member, which records what it is told and what it does. As `plain` it is an exec provider, with no history that
# Harness can read. As `native` it passes for Claude Code, whose transcript is its record.
# A fault may kill any command in it. If that leaves a prompt unrecorded, it must fail, and not pass for having read it.
# As `pooled` it only writes its file and reports, whichever Team's Node it is on.
name=$1
if [ "$name" = pooled ]; then
  handle=$(sed -n 's/^# Your Work: //p') || exit
  [ -z "$handle" ] || { HELPING=$handle sleep 1 && echo good > "work-$handle" && echo 'RESULT: done'; }
  exit
fi
echo "$name $HARNESS_SOCKET $HARNESS_CAPABILITY" >> "$HOME/starts"

field() { printf '%s\n' "$work" | sed -n "s/^  \"$1\": \"*\([^\",]*\).*/\1/p"; }

# EVENT COMMAND...
act() {
  event=$1
  shift
  "$HARNESS_BIN" member work "$@" --work-id "$handle" --expected-version "$version" || return
  version=$((version + 1))
  echo "$name $event $handle $version" >> "$HOME/did"
}

turn() {
  for id in $(printf '%s\n' "$prompt" | grep -o 'ack --message-id [0-9a-f-]*' | sed 's/.* //'); do
    "$HARNESS_BIN" member message ack --message-id "$id"
  done
  [ -n "${HARNESS_WORK_ID:-}" ] || return 0
  work=$("$HARNESS_BIN" work show --json "$HARNESS_WORK_ID") || return
  handle=$(field handle) version=$(field version)
  case "$(field status) $(field owner)" in
    "open null") act work_claimed claim || return 0 ;;
    "open $name") act work_started start || return ;;
    "in_progress $name") ;;
    *) return 0 ;;
  esac
  case "$(field title) $version" in
    "sloppy"*" 2") echo bad ;;
    "untidy"*) setsid sleep 3600 < /dev/null > /dev/null 2>&1 & echo good ;;
    *) echo good ;;
  esac > "work-$handle" || return
  git add --all && git commit --quiet --allow-empty --message "$handle" || return
  act work_submitted submit --result-summary 'All checks pass'
}

if [ "$name" = plain ]; then
  prompt=$(tr '\n' ' ') || exit
  printf '%s\n' "$prompt" >> "$HOME/told"
  turn
  exit
fi

for argument; do
  case $argument in --session-id=* | --resume=*) transcript=$CLAUDE_CONFIG_DIR/projects/all/${argument#*=}.jsonl ;; esac
done
mkdir -p "${transcript%/*}" && touch "$transcript" || exit
read -r _
echo '{"type": "control_response", "response": {}}'
while read -r prompt; do
  case $prompt in *'"type":"user"'*)
    printf '%s\n' "$prompt" >> "$transcript" || exit
    id=${prompt#*'"uuid":"'}
    echo "{\"type\": \"command_lifecycle\", \"state\": \"started\", \"command_uuid\": \"${id%%\"*}\"}"
    turn < /dev/null >&2 && failed=false || failed=true
    echo "{\"type\": \"result\", \"is_error\": $failed}"
  esac
done
