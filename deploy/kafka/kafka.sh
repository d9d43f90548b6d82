#!/usr/bin/env bash
# One Apache Kafka node on 127.0.0.1.
#   kafka.sh fetch   get the jars from Maven Central
#   kafka.sh run     run it in the foreground
#   kafka.sh start   run it in the background, and return when it is ready
#   kafka.sh stop
# KAFKA_PORT, KAFKA_CONTROLLER_PORT and KAFKA_DATA move it; KAFKA_PROPERTIES names a file of further settings.
# Nodes that are to form one cluster need the same KAFKA_CLUSTER_ID.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
port=${KAFKA_PORT:-9092}
controller_port=${KAFKA_CONTROLLER_PORT:-$((port + 1))}
data=${KAFKA_DATA:-$here/../../.kafka}
jars=${XDG_CACHE_HOME:-$HOME/.cache}/pulsar-sifter/kafka-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

fail() {
  echo "kafka.sh: $*" >&2
  exit 1
}

fetch() {
  local install="on Debian: apt-get install default-jre-headless maven"
  command -v java >/dev/null || fail "Kafka needs Java 17 or later; $install"
  [[ -d $jars ]] && return
  command -v mvn >/dev/null || fail "fetching Kafka needs Maven; $install"
  echo "Fetching Apache Kafka into $jars"
  mvn --quiet --batch-mode --file "$here/pom.xml" -DoutputDirectory="$jars.$$" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
  mv "$jars.$$" "$jars"
}

random_id() {
  head -c 16 /dev/urandom | base64 | tr '+/' 'AB' | tr -d =
}

run() {
  fetch
  mkdir -p "$data"
  data=$(cd "$data" && pwd)
  {
    cat "$here/server.properties"
    echo "listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port"
    echo "controller.quorum.voters=1@127.0.0.1:$controller_port"
    echo "log.dirs=$data/logs"
    cat "${KAFKA_PROPERTIES:-/dev/null}"
  } >"$data/server.properties"
  # The quick compiler alone: the work is copying bytes, and the optimising one would take a core for minutes.
  local java=(java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*")
  if [[ ! -f $data/logs/meta.properties ]]; then
    "${java[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn kafka.tools.StorageTool format \
      --config "$data/server.properties" --cluster-id "${KAFKA_CLUSTER_ID:-$(random_id)}"
  fi
  exec "${java[@]}" -Dorg.slf4j.simpleLogger.showDateTime=true kafka.Kafka "$data/server.properties"
}

running_pid() {
  local pid
  pid=$(cat "$data/pid" 2>/dev/null) && [[ $(ps -ww -o args= -p "$pid") == *kafka.Kafka* ]] && echo "$pid"
}

start() {
  if running_pid >/dev/null; then
    echo "Kafka is already running"
    return
  fi
  fetch
  mkdir -p "$data"
  : >"$data/kafka.log"
  set -m # In a process group of its own, out of reach of a later Ctrl-C.
  nohup "$0" run >>"$data/kafka.log" 2>&1 </dev/null &
  set +m
  echo $! >"$data/pid"
  until grep -q "Kafka Server started" "$data/kafka.log"; do
    kill -0 $! 2>/dev/null || fail "Kafka did not start: $(grep -m 1 -E 'Exception|Error' "$data/kafka.log") ($data/kafka.log)"
    sleep 0.2
  done
  echo "Kafka is at 127.0.0.1:$port"
}

stop() {
  local pid
  if ! pid=$(running_pid); then
    echo "Kafka is not running"
    return
  fi
  kill "$pid"
  while running_pid >/dev/null; do sleep 0.2; done
  rm "$data/pid"
  echo "Kafka has stopped"
}

case ${1:-} in
fetch | run | start | stop) "$1" ;;
*) fail "usage: kafka.sh fetch|run|start|stop" ;;
esac
