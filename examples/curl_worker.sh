#!/bin/sh
# A worker written with curl alone (7.84 or later). It serves tasks of kind "greet" until none is
# left, with $SWARMBOARD_URL as the server's address and $SWARMBOARD_TOKEN as its token.
set -eu

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# In a file, the token does not show in the list of processes.
echo "Authorization: Bearer $SWARMBOARD_TOKEN" > "$work/token"
calls=0

# call OPERATION JSON [CURL OPTIONS]. With the key, a retry cannot repeat the write.
call() {
    operation=$1 body=$2
    shift 2
    curl --silent --show-error --fail-with-body --retry 5 --header "@$work/token" \
        --header "Idempotency-Key: $(uname -n)${work##*/}-$calls-${operation%%\?*}" \
        --json "$body" "$@" "$SWARMBOARD_URL/v1/$operation"
}

while :; do
    calls=$((calls + 1))
    step=$(call claim "{\"kind\": \"greet\", \"lease\": 60, \"wait\": ${WAIT:-1}}" \
        --output "$work/claim.json" --write-out '%header{swarmboard-step}')
    [ -n "$step" ] || break

    # The task is in claim.json. The append and the completion are one commit.
    call "complete?step=$step" \
        '{"result": "hello", "streams": [{"stream": "greetings", "items": ["hello"]}]}' \
        --output "$work/reply.json"
done
