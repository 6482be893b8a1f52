# Passes the greeting of Claude Code, Codex or an ACP agent. Given a prompt, it plays one of the files in $1 and exits.
reply() { echo "{\"jsonrpc\": \"2.0\", \"id\": $id, \"result\": $1}"; }
while read -r line; do
  id=$(printf '%s\n' "$line" | sed 's/.*"id":\([^,}]*\).*/\1/')
  case $line in
    *'"subtype":"initialize"'*) echo '{"type": "control_response", "response": {}}' ;;
    *'"method":"initialize"'*) reply '{"protocolVersion": 1}' ;;
    *'"thread/start"'* | *'"session/new"'*) reply '{"sessionId": "only", "thread": {"id": "only"}}' ;;
    *'"thread/'* | *'"session/load"'*) exit ;;
    *'(Harness prompt '*)
      turn=$(printf '%s\n' "$line" | sed 's/.*(Harness prompt \([^)]*\).*/\1/')
      case $line in *'"id":'*) ;; *) id=0 ;; esac
      for file in "$1"/*.frames; do
        mv "$file" "$file.played" 2> /dev/null && exec sed "s/TURN/$turn/g; s/\"REQUEST\"/$id/g" "$file.played"
      done
      exit ;;
  esac
done
