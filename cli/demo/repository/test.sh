# Runs every file in tests/.
status=0

check() {
    got=$(sh "$1.sh" "$2")
    if [ "$got" = "$3" ]; then
        echo "ok    $1 '$2' is '$3'"
    else
        echo "FAIL  $1 '$2' is '$got', not '$3'"
        status=1
    fi
}

for file in tests/*; do
    . "./$file"
done
exit $status
