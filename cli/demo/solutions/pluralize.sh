# Prints the plural of an English noun.
case $1 in
*s | *x | *ch | *sh) echo "${1}es" ;;
*[!aeiou]y) echo "${1%y}ies" ;;
*) echo "${1}s" ;;
esac
