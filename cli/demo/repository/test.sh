# Tests every script, or only the one that is named.
only=${1-}
status=0

check() {
    [ -z "$only" ] || [ "$only" = "$1" ] || return 0
    got=$(sh "$1.sh" "$2")
    if [ "$got" = "$3" ]; then
        echo "ok    $1 '$2' is '$3'"
    else
        echo "FAIL  $1 '$2' is '$got', not '$3'"
        status=1
    fi
}

check slugify "Hello, World" hello-world
check pluralize team teams
check pluralize branch branches
check pluralize delivery deliveries
exit $status
