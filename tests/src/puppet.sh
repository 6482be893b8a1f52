# A provider that shows the test each turn it is given, and ends the turn when the test says so.
turn=$(mktemp -d "$1/draft.XXXXXX")
env -0 > "$turn/environment"
cat > "$turn/prompt"
echo $$ > "$turn/pid"
mkfifo "$turn/end"
exec 3<> "$turn/end"
mv "$turn" "$1/turn.$$"
while read -r line <&3; do
  eval "$line"
done
