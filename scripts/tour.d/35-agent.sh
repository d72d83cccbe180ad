# shellcheck shell=bash disable=SC2154

# await COMMAND...: repeats a command, for ten seconds at most, until it succeeds.
await() {
    for _ in $(seq 200); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.05
    done
    cat agent.log >&2
    exit 1
}

has_rows() { [ "$(howdah-sim bigquery rows "$1" | wc -l)" -eq "$2" ]; }

start_agent() {
    show howdah agent -n a1 -f bigquery.conf
    : >agent.log
    howdah agent -n a1 -f bigquery.conf 2>>agent.log &
    agent=$! servers="$stand_in $!"
    await grep -q started agent.log
    cat agent.log
}

say "Start a stand-in for BigQuery, with one table."
serve howdah-sim bigquery serve
stand_in=$servers
set_variable HOWDAH_SIM_URL "$address"
run howdah-sim bigquery create demo.events.click received:TIMESTAMP,kind:STRING,user:INTEGER,page:STRING

say "The agent reads Flume's properties. This file routes lines of JSON to a table for each kind."
cp "$root/examples/agent/bigquery.conf" .
set_variable BIGQUERY_ENDPOINT "$address"
set_variable PROJECT demo
set_variable PORT 0
run howdah agent -n a1 -f bigquery.conf --check
start_agent

say "Send four events. Each OK means that the event is on disk."
exec 3<>"/dev/tcp/127.0.0.1/$(sed -n 's/.*listens on .*://p' agent.log)"
while read -r event; do
    echo "$event" >&3
    read -r reply <&3
    echo "$event  $reply"
done <<'EVENTS'
{"kind": "click", "user": 1, "page": "/"}
{"kind": "order", "user": 1, "total": 19.90}
{"kind": "click", "user": 2, "page": "/hats", "referrer": "mail"}
{"kind": "click", "user": "3", "page": "/cart"}
EVENTS
exec 3>&-

say "Two land. The order is held, as its table is missing, and one click has a value with no column."
await has_rows demo.events.click 2
await grep -q 'holding events' agent.log
await grep -q 'a dead letter' agent.log
run howdah-sim bigquery rows demo.events.click
run cat channel/dead-letters/warehouse.jsonl

say "Kill the agent, make the table and the column, and start again. The order lands, once."
show kill -9 "$agent"
{ kill -9 "$agent" && wait "$agent"; } 2>/dev/null || true
run howdah-sim bigquery create demo.events.order received:TIMESTAMP,kind:STRING,user:INTEGER,total:NUMERIC
run howdah-sim bigquery create demo.events.click referrer:STRING
start_agent
await has_rows demo.events.order 1
run howdah-sim bigquery rows demo.events.order

say "Send the dead letter again."
run howdah agent replay -n a1 -f bigquery.conf
run howdah-sim bigquery rows demo.events.click
kill "$agent" && wait "$agent"
servers=$stand_in
