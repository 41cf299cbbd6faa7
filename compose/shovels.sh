#!/bin/sh
# Run on a site's own broker, after `condorbus init` on both: it passes on all that the site's producer publishes.
# Usage: shovels.sh [--ca-file FILE] CENTRAL_URL [NAMESPACE]
# With amqps, the central broker's certificate must be for the URL's host, from a CA in FILE or else the system's.
set -eu
fail() {
  echo "shovels.sh: $1" >&2
  exit 2
}

ca_file=
if [ "${1:-}" = --ca-file ]; then
  ca_file=${2:?give the file of the CA after --ca-file}
  shift 2
  [ -f "$ca_file" ] || fail "there is no file $ca_file"
  # The broker opens it, from a working directory of its own.
  case $ca_file in /*) ;; *) ca_file=$PWD/$ca_file ;; esac
fi
central=${1:?give the URL of the central broker, such as amqps://USER:PASSWORD@HOST/VHOST}
namespace=${2:-condorbus}
[ $# -le 2 ] || fail "usage: shovels.sh [--ca-file FILE] CENTRAL_URL [NAMESPACE]"

# What the URL itself says about a parameter stays.
add_parameter() {
  case $central in
    *[?\&]"$1"=*) ;;
    *\?*) central="$central&$1=$2" ;;
    *) central="$central?$1=$2" ;;
  esac
}

case $central in
  [aA][mM][qQ][pP][sS]://*)
    add_parameter verify verify_peer
    # Erlang refuses a wildcard certificate without this. Older brokers ignore it.
    add_parameter customize_hostname_check https
    [ -z "$ca_file" ] || add_parameter cacertfile "$(printf %s "$ca_file" | od -An -v -tx1 | tr -d '\n' | tr ' ' %)"
    ;;
  *) [ -z "$ca_file" ] || fail "--ca-file needs an amqps:// URL" ;;
esac

# These two queues hold every message once. One leaves its queue when the central broker has confirmed it.
for queue in records live; do
  rabbitmqctl set_parameter shovel "$namespace-$queue" "{
    \"src-uri\": \"amqp://\", \"src-queue\": \"$namespace.v1.$queue\", \"src-predeclared\": true,
    \"dest-uri\": \"$central\", \"dest-exchange\": \"$namespace\", \"dest-predeclared\": true,
    \"ack-mode\": \"on-confirm\", \"src-prefetch-count\": 8, \"reconnect-delay\": 5
  }" >/dev/null
done

# Nobody reads these at a site. A log then keeps only the file that it is writing to.
rabbitmqctl set_policy --apply-to queues "$namespace-unread" "^$namespace\.v1\.(hostmap|summary)\$" '{"max-length": 1}'
rabbitmqctl set_policy --apply-to queues "$namespace-no-log" "^$namespace\.v1\.log\." '{"max-length-bytes": 1}'
