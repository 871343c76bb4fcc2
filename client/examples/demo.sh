#!/bin/bash
# Passes a file from one process to another under a private daemon, then kills a third process
# that holds memory. FILE is the daemon's own executable unless one is given.
set -euo pipefail

fail() {
    printf 'demo: %s\n' "$1" >&2
    exit "${2:-1}"
}

step() {
    printf '\n== %s\n' "$1"
}

check_file() {
    [[ -e $file ]] || fail "$shown_file: no such file"
    [[ -f $file ]] || fail "$shown_file: not a regular file"
    [[ -r $file ]] || fail "$shown_file: no permission to read it"
}

pass_file() {
    step "One process sends $shown_file over a channel, and exits"
    "$bin/demo" send <"$file"
    "$bin/sbhctl" stats

    step "Another receives the same memory"
    "$bin/demo" receive | cmp -- - "$file" || fail "what was received is not the file"
    echo "It matches the file, byte for byte."
}

await_no_live_blocks() {
    for _ in {1..500}; do
        [[ $("$bin/sbhctl" stats --json) =~ \"live_blocks\":\ *0[^0-9] ]] && return
        sleep 0.01
    done
    fail "the killed process's blocks did not come back"
}

kill_holder() {
    step "A third allocates memory"
    coproc holder { exec "$bin/demo" hold; }
    local pid=$! line
    read -r line <&"${holder[0]}" || fail "the third process could not allocate"
    echo "$line"
    "$bin/sbhctl" stats

    step "kill -9 $pid"
    disown "$pid"
    kill -9 "$pid"
    await_no_live_blocks
    "$bin/sbhctl" trim demo >/dev/null
    "$bin/sbhctl" stats
    "$bin/sbhctl" check demo
    echo "Everything that it held came back."
}

[[ $# == 1 || $# == 2 ]] || fail "usage: demo.sh BIN_DIR [FILE]" 2
bin=$1
file=${2-$bin/sbhd}
[[ $file != - ]] || file=./-
printf -v shown_file %q "$file"
check_file

if [[ ! -v SBH_DEMO_HAS_DAEMON ]]; then
    SBH_DEMO_HAS_DAEMON=1 exec "$bin/sbhd" --run "$BASH" "$0" "$@"
fi
"$bin/sbhctl" create demo >/dev/null
pass_file
kill_holder
