# A scripted stand-in for an agent, run once for each turn in the member's worktree.
# It does what a real agent does: reads its prompt on standard input, edits files, and ends with a report.
set -eu
solutions="${0%/*}/solutions"
prompt=$(cat)
title=$(echo "$prompt" | sed -n '/Its title:$/{n;p;}')
sleep 1

case "$title / $prompt" in
"> Write slugify"*)
    cp "$solutions/slugify.sh" slugify.sh
    summary="Lower-cases, and joins the words with hyphens."
    ;;
"> Write pluralize"*"FAIL"*)
    cp "$solutions/pluralize.sh" pluralize.sh
    summary="Handles the -es and -ies endings too."
    ;;
"> Write pluralize"*)
    cp "$solutions/pluralize-hasty.sh" pluralize.sh
    summary="Adds an s. All tests pass!"
    ;;
*)
    sh slugify.sh "Two $(sh pluralize.sh Branch), One Merge" > EXAMPLE
    summary="Made with the code of both."
    ;;
esac

echo "RESULT: done. $summary"
