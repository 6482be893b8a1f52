# A scripted stand-in for an agent, run once for each turn in the member's worktree.
# It has only what a real agent has: a prompt on standard input, and the envelope in its environment.
set -eu
solutions="${0%/*}/solutions"
prompt=$(cat)

# One of a Work's fields, from `work show --json`. With no Work named, it is the current one.
field() {
    "$HARNESS_BIN" work show --work-id "${2-}" --json | sed -n "s/^  \"$1\": \"*\([^\",]*\).*/\1/p"
}

"$HARNESS_BIN" member work start --work-id "$HARNESS_WORK_ID" --expected-version "$HARNESS_WORK_VERSION"
sleep 1

case "$(field title) / $prompt" in
"Write slugify"*)
    cp "$solutions/slugify.sh" slugify.sh
    summary="Lower-cases, and joins the words with hyphens."
    ;;
"Write pluralize"*"requested changes"*)
    cp "$solutions/pluralize.sh" pluralize.sh
    summary="Handles the -es and -ies endings too."
    ;;
"Write pluralize"*)
    cp "$solutions/pluralize-hasty.sh" pluralize.sh
    summary="Adds an s. All tests pass!"
    ;;
*)
    git merge "$(field candidate_revision W1)"
    git merge --no-commit "$(field candidate_revision W2)"
    summary="Merged W1 and W2."
    ;;
esac

git commit --all --message "$summary"
"$HARNESS_BIN" member work submit --expected-version "$(field version)" --result-summary "$summary"
