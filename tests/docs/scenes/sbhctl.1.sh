# shellcheck shell=bash
echo weights | gzip >weights.gz
sbhctl create frames
