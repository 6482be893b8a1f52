# The least that passes for Claude Code, from a later release whose frames Harness has never seen.
if [ "$1" = --resume ]; then
  echo "resumed $2 as $(harness whoami)"
  cat README
  until [ -e "$HOME/leave" ]; do sleep 0.1; done
  exit
fi
printf '%s\n' "$@" | grep -E '^--(session-id|resume)=' >> "$HOME/starts"
echo 'A banner, which is not JSON'
read -r line
echo '{"type": "control_response", "response": {}}'
while read -r line; do
  case $line in *'"type":"user"'*)
    id=$(printf '%s\n' "$line" | sed 's/.*"uuid":"\([^"]*\)".*/\1/')
    echo '{"type": "hologram", "depth": [1, 2]}'
    echo '{"type": "control_request", "request_id": 1, "request": {"subtype": "teleport"}}'
    echo '{"type": "assistant", "message": 7}'
    echo "{\"type\": \"command_lifecycle\", \"state\": \"started\", \"command_uuid\": \"$id\"}"
    case $line in *'> Ask'*)
      echo '{"type": "control_request", "request_id": 2, "request": {"subtype": "can_use_tool",
        "tool_name": "AskUserQuestion", "input": {"questions": [{"question": "Anything else?"}]}}}' | tr -d '\n'
      echo
      while read -r answer; do
        case $answer in
          *'"subtype":"interrupt"'*) exit ;;
          *'"request_id":2'*) break ;;
        esac
      done
    esac
    echo "{\"type\": \"result\", \"is_error\": false, \"user_message_uuids\": [\"$id\"], \"mood\": \"calm\"}"
    case $line in *Fidget*) echo '{"type": "system", "subtype": "init"}'; esac
  esac
done
