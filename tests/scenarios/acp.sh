# An ACP agent that keeps no history. It begins a reply to each prompt, and ends that only when it is cancelled.
reply() { echo "{\"jsonrpc\": \"2.0\", \"id\": $id, \"result\": $1}"; }
while read -r line; do
  case $line in *'"id":'*) id=$(printf '%s\n' "$line" | sed 's/.*"id":\([^,}]*\).*/\1/'); esac
  case $line in
    *'"initialize"'*) reply '{"protocolVersion": 1}' ;;
    *'"session/new"'*) reply '{"sessionId": "only"}' ;;
    *'"session/cancel"'*) reply '{"stopReason": "cancelled"}' ;;
    *'"session/prompt"'*)
      chunk='{"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Well,"}}'
      echo "{\"jsonrpc\": \"2.0\", \"method\": \"session/update\", \"params\": {\"update\": $chunk}}" ;;
  esac
done
