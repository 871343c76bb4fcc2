#!/bin/bash
source "$(dirname "$0")/service.sh"
sandboxed stage_installation
install_and_enable

has_no_arena_file() {
    ! grep --quiet sbh:emptied "/proc/$(property MainPID)/maps"
}

step "the units are valid and hardened"
expect_equal "$(systemd-analyze verify sbhd.socket sbhd.service 2>&1)" ""
systemd-analyze security --threshold=15 sbhd.service | tail -n 1

step "the first client starts the daemon, which runs without privileges"
expect_equal "$(property ActiveState)" inactive
exchange_between setpriv --reuid=nobody --regid=nogroup --clear-groups "$(build_exchange)"
status=$(<"/proc/$(property MainPID)/status")
expect_contains "$status" $'Uid:\t'"$(id -u sbhd)"
expect_contains "$status" $'CapBnd:\t0000000000000000'
expect_contains "$status" $'Seccomp:\t2'

step "it may start the threads that return memory"
sbhctl create emptied
sbhctl destroy emptied
eventually has_no_arena_file
journalctl --sync
! logged "cannot start a thread" || fail "the unit refuses the daemon a thread"

step "a stop ends the arenas, and the next client starts afresh in the same directory"
directory=$(stat -c %i /run/sbh)
sbhctl create kept
systemctl stop sbhd.socket sbhd.service
expect_equal "$(property Result)" success
systemctl start sbhd.socket
arena_is_gone kept
expect_equal "$(stat -c %i /run/sbh)" "$directory"

step "the units work before the user has been made"
systemctl stop sbhd.socket sbhd.service
sed -i '/^sbhd:/d' /etc/passwd /etc/group
systemctl start sbhd.socket
start_survivor main 1
replace_daemon signal_daemon KILL
replace_daemon systemctl restart sbhd.service
finish_survivor $!
