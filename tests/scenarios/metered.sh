# Passes for Claude Code, and says that each step costs ten cents. It does a Work by writing TITLE.txt, which is
# "broken" unless the file of the item that it depends on is there. ~/turns gets each turn's title, provider and session.
provider=$1 steps=0
for argument; do
  case $argument in --session-id=* | --resume=*) session=${argument#*=} ;; esac
done
mkdir -p "$CLAUDE_CONFIG_DIR/projects/all"

answer() {
  echo '{"type": "control_response", "response": {"request_id": "harness-usage", "response": {"session": {"total_cost_usd": '$steps'e-1}}}}'
}

finish() { echo '{"type": "result", "total_cost_usd": '$steps'e-1, '"$1"'}'; }

# The rest of the prompt's line that begins with these words, if there is one.
after() {
  case $line in *"$1"*) rest=${line#*"$1"} && printf %s "${rest%%'\n'*}" ;; esac
}

turn() {
  title=$(after 'Its title:\n> ') needed=$(after '> Depends on: ') content=fine
  printf '%s\n' "$line" | tee -a "$CLAUDE_CONFIG_DIR/projects/all/$session.jsonl" > "$HOME/told.$title"
  id=${line#*'"uuid":"'}
  echo '{"type": "command_lifecycle", "state": "started", "command_uuid": "'"${id%%\"*}"'"}'
  echo "$title $provider $session" >> "$HOME/turns"
  if [ -e "$HOME/quota.$provider" ]; then
    echo half > "$title.half"
    echo '{"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": '"$(cat "$HOME/quota.$provider")"'}}'
    finish '"is_error": true, "api_error_status": 429, "result": "Limit reached"'
    return
  fi
  while [ -e "$HOME/hold" ] || [ -e "$HOME/hold.$title" ]; do sleep 0.1; done
  while [ "${title#runaway}" != "$title" ]; do
    steps=$((steps + 1))
    echo step >> "$HOME/steps"
    echo '{"type": "assistant", "message": {"content": []}}'
    read -r request || exit
    case $request in *'"interrupt"'*) finish '"is_error": true, "terminal_reason": "aborted"' && return ;; esac
    answer
    sleep 0.5
  done
  steps=$((steps + 1))
  [ -z "$needed" ] || [ -e "$needed.txt" ] || content=broken
  case $title in sloppy*) [ -e "$title.txt" ] || content=broken ;; esac
  echo $content > "$title.txt"
  finish '"is_error": false, "result": "RESULT: done"'
}

read -r _
echo '{"type": "control_response", "response": {}}'
while read -r line; do
  case $line in
    *'"type":"user"'*) turn ;;
    *get_usage*) answer ;;
  esac
done
