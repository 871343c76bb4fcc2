#!/bin/bash
source "$(dirname "$0")/service.sh"
sandboxed stage_installation
install_and_enable

store_is_as_at_first() {
    [[ $(property NFileDescriptorStore) == "$stored_at_first" ]]
}

head -c 3000000 /dev/urandom >"$scratch/file"
sbhctl put unattended file "$scratch/file"
stored_at_first=3 # the root books and the arena's two, once sbhctl's own descriptors are gone
eventually store_is_as_at_first
start_survivor main 3
survivor=$!

step "kill -9, more often than the default start limit allows"
for _ in {1..20}; do
    replace_daemon signal_daemon KILL
done

step "systemctl restart"
for _ in {1..10}; do
    replace_daemon systemctl restart sbhd.service
done

step "a hung daemon is replaced by the watchdog"
replace_daemon signal_daemon STOP
eventually logged "Watchdog timeout"

step "a client that died while the daemon was away is reclaimed"
start_survivor doomed 1
signal_daemon STOP
{ kill -KILL $! && wait $!; } 2>/dev/null || true
replace_daemon signal_daemon KILL
eventually arena_is_gone doomed
finish_survivor $survivor

step "more descriptors than the default limit on open files"
start_survivor crowd 600
replace_daemon signal_daemon KILL
finish_survivor $!

step "nothing is lost, and nothing is left in the store"
sbhctl get unattended file | cmp - "$scratch/file"
eventually store_is_as_at_first
