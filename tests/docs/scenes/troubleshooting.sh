# shellcheck shell=bash
sbhctl create frames --limit 64M
echo pixels | sbhctl put frames latest
