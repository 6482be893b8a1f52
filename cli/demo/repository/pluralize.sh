# Prints the plural of an English noun.
echo "${1}s"
