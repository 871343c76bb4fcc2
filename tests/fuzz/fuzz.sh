#!/bin/sh
# Runs one fuzzer. A failing input is left in the current directory; to see the whole story of it,
# run the fuzzer itself with that file as its argument.
# usage: fuzz.sh FUZZER [LIBFUZZER OPTION | CORPUS DIRECTORY]...
set -eu
fuzzer=$1
shift
name=$(basename "$fuzzer")
words=$(dirname "$0")/$name.dict
[ ! -f "$words" ] || set -- -dict="$words" "$@"
# The daemon's log and the library's reports of misuse are expected, and are not shown.
exec "$fuzzer" -close_fd_mask=2 -max_len=1024 -len_control=0 -timeout=120 -print_final_stats=1 \
    -artifact_prefix="$name-" "$@"
