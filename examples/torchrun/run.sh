#!/bin/sh
# A two-node torchrun all-reduce, as a gang on two workers of a throwaway server.
# It needs vecsched[service] and torch, for which the CPU build will do.
set -eu
cd "$(dirname "$0")"
unset VECSCHED_URL VECSCHED_TOKEN VECSCHED_DB
XDG_STATE_HOME=$(mktemp -d)
export XDG_STATE_HOME
workers=""

vecsched serve --port 0 2> "$XDG_STATE_HOME/log" &
server=$!
# shellcheck disable=SC2086
trap 'kill $workers; wait $workers; kill $server; wait; rm -r "$XDG_STATE_HOME"' EXIT
for name in one two; do
    vecsched worker --cluster lab --name $name --cpu 1 2>> "$XDG_STATE_HOME/log" &
    workers="$workers $!"
done

vecsched submit --id all-reduce --wait --pods 2 --cpu 1 --deadline 5m -- torchrun all_reduce.py
vecsched why all-reduce
