# shellcheck shell=bash
# Two folders stand in for two clusters that read the same Kafka topic.

hour=camus/rb_flow/hourly/2026/01/15/10

# flows CLUSTER PORT...: a Camus file with one flow record for each port.
flows() {
    local cluster=$1 port
    shift
    mkdir -p "$cluster/$hour"
    for port in "$@"; do
        echo "{\"timestamp\":1768471200,\"src\":\"10.0.0.7\",\"src_port\":$port,\"bytes\":${port}0}"
    done >"$cluster/$hour/rb_flow.1.0.$#.10$#.1768471200000"
}

flows a 1 2 3 4
flows b 1 1 1 1 2 5
cat >camus.yml <<'YAML'
namenodes: [./a, ./b]
camusPath: /camus
from: 2026-01-15T10
to: 2026-01-15T11
timeZone: UTC
topics:
  rb_flow: [timestamp, src, src_port]
YAML

say "Two clusters disagree about an hour. b's file claims six events, but three are replays."
run cat camus.yml "a/$hour"/* "b/$hour"/*

say "synchronize counts distinct events, so a wins. The event that only b had is rescued."
run howdah camus -c camus.yml -m synchronize

say "deduplicate gives both clusters every event once, the rescued one included."
run howdah camus -c camus.yml -m deduplicate
run ls "a/$hour" "b/$hour"

say "An hour that has not changed since is not read again."
run howdah camus -c camus.yml -m deduplicate

say "Nothing was deleted, so a run can be undone, on both clusters at once."
run howdah runs list b/camus
run howdah runs undo b/camus
run ls "a/$hour" "b/$hour"
