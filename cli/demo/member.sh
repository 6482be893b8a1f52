# A scripted stand-in for an agent, run once for each turn in the member's worktree.
# It has only what a real agent has: a prompt on standard input, and the envelope in its environment.
set -eu
solutions="${0%/*}/solutions"
prompt=$(cat)

# One of the current Work's fields, from `work show --json`.
field() {
    "$HARNESS_BIN" work show --json | sed -n "s/^  \"$1\": \"*\([^\",]*\).*/\1/p"
}

"$HARNESS_BIN" member work start --work-id "$HARNESS_WORK_ID" --expected-version "$HARNESS_WORK_VERSION"
sleep 1

case "$(field title) / $prompt" in
"Write slugify"*)
    cp "$solutions/slugify.sh" slugify.sh
    summary="Lower-cases, and joins the words with hyphens."
    ;;
"Write pluralize"*"FAIL"*)
    cp "$solutions/pluralize.sh" pluralize.sh
    summary="Handles the -es and -ies endings too."
    ;;
"Write pluralize"*)
    cp "$solutions/pluralize-hasty.sh" pluralize.sh
    summary="Adds an s. All tests pass!"
    ;;
*)
    sh slugify.sh "Two $(sh pluralize.sh Branch), One Merge" > EXAMPLE
    summary="Made with the code of both."
    ;;
esac

git add --all
git commit --message "$summary"
"$HARNESS_BIN" member work submit --expected-version "$(field version)" --result-summary "$summary"
