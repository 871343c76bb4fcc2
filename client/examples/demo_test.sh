#!/bin/bash
# Runs the demo on good and bad files. Usage: demo_test.sh BIN_DIR
set -euo pipefail

bin=$1
demo=$(dirname "$(realpath "$0")")/demo.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS TEXT [FILE]
expect() {
    local status=0 output
    output=$("${launcher[@]}" "$demo" "$bin" "${@:3}" 2>&1) || status=$?
    [[ $status == "$1" && $output == *"$2"* ]] && return
    printf 'wanted status %s and "%s", but got status %s and:\n%s\n' "$1" "$2" "$status" "$output"
    exit 1
}

launcher=()
expect 0 "Everything that it held came back."

: >empty
expect 0 "receives 0 bytes" empty

echo text >"-odd name"
expect 0 "receives 5 bytes" "-odd name"

# Random stripes in a sparse file, the last one at its very end.
for mebibyte in {63..1023..64}; do
    dd if=/dev/urandom of=large bs=1M count=1 seek="$mebibyte" iflag=fullblock status=none
done
expect 0 "receives 1073741824 bytes" large

expect 1 "missing: no such file" missing
expect 1 "not a regular file" .
expect 1 "does not have the 0 bytes" /proc/version

chmod 000 empty
((EUID != 0)) || launcher=(setpriv "--bounding-set=-dac_override,-dac_read_search")
expect 1 "empty: no permission" empty
