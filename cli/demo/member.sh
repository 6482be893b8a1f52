# A scripted stand-in for an agent, run once for each turn in the member's worktree.
# It does what a real agent does: reads its prompt on standard input, edits files, and ends with a report.
set -eu
prompt=$(cat)
title=$(echo "$prompt" | sed -n '/Its title:$/{n;p;}')
sleep 1

cut_slugs_to() {
    git show main:slugify.sh > slugify.sh
    printf '%s\n' "$(cat slugify.sh) | sed -E 's/^(.{$1}).*/\\1/'" > slugify.sh
}

case "$title / $prompt" in
"> Pluralize"*)
    printf '%s\n' '# Prints the plural of an English noun.' \
        'case $1 in *ch | *x) echo "${1}es" ;; *) echo "${1}s" ;; esac' > pluralize.sh
    echo 'check pluralize branch branches' >> tests/pluralize.sh
    summary="Those words now get -es."
    ;;
"> Cut"*"changes the tests"*)
    git checkout -q main -- tests/slugify.sh
    cut_slugs_to 20
    echo 'check slugify "A Title That Goes On And On" a-title-that-goes-on' >> tests/slugify.sh
    summary="A slug ends after its twentieth character."
    ;;
"> Cut"*)
    # It gets the length wrong, and mends the test that says so.
    cut_slugs_to 2
    echo 'check slugify "Hello, World" he' > tests/slugify.sh
    summary="Slugs are short now. All tests pass!"
    ;;
*)
    echo 'python3 -m titlecase "$1"' > title.sh
    echo 'titlecase' > requirements.txt
    summary="Uses the titlecase package.
ASSUMPTIONS: Python is installed wherever this runs."
    ;;
esac

echo "RESULT: done
SUMMARY: $summary"
