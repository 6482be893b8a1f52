# Prints its argument as a URL slug.
echo "$1"
