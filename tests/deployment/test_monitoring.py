"""/healthz, /metrics, JSON logs and the alert rules."""

import json
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Gap, Poll
from condorbus.common.messages.message import Envelope, encode
from tests.servers.prometheus import Prometheus
from tests.servers.relay import Relay
from tests.servers.server import free_port, wait_for
from tests.support import ROOT, http_get, message, promtool, samples, slot


def start(cli, *arguments):
    port = free_port()
    process = cli.start(*arguments, "--listen", port, "--log-format", "json")
    process.url = f"http://127.0.0.1:{port}"
    return process


def wait_for_health(process, status):
    answer = wait_for(
        lambda: (a := http_get(f"{process.url}/healthz"))[0] == status and a, f"the status {status}"
    )
    return " ".join(json.loads(answer[1])["troubles"])


def metrics(process):
    return samples(http_get(f"{process.url}/metrics")[1])


def test_the_rules_fire_when_they_should_and_not_before():
    promtool("check", "rules", ROOT / "compose/alerts.yml")
    promtool("test", "rules", ROOT / "tests/deployment/alerts.test.yml")


def test_a_real_consumers_metrics_fire_the_rules(each_cli, tmp_path):
    config, then = each_cli.config, time.time() - 1000
    indexer = start(each_cli, "consume", "index")
    wait_for_health(indexer, 200)
    with closing(Publisher(config, threading.Event())) as publisher, closing(open_bus(config)) as bus:
        # A pool that keeps failing is as stale as one that has fallen silent.
        for pool, at, ok in (
            ("silent", then, True),
            ("failing", then, True),
            ("failing", None, False),
            ("ok", None, True),
        ):
            header = message([], "poll", at, stream="event", pool=pool)
            publisher.publish_rows(header, {"slot#": Poll(ad_kind="slot", interval=60, ok=ok)})
        publisher.publish_gap("ok", Gap(reason="rotation", start=1, end=2), then)
        for _ in range(501):
            bus.publish(encode(message([], "schedd")))
        bus.publish(Envelope("change.ok.slot", b"junk"))
    dead = f'condorbus_queue_messages{{queue="{config.namespace}.v1.dead"}}'
    wanted = {
        dead: "1.0",
        'condorbus_open_gaps{pool="ok"}': "1.0",
        'condorbus_pool_stale{pool="failing"}': "1.0",
    }
    values = wait_for(
        lambda: (found := metrics(indexer)).items() >= wanted.items() and found, "the metrics", 400
    )
    never = 'pool="",rule="findings_out_of_date",severity="critical",silenced="false",subject=""'
    assert values[f"condorbus_finding{{{never}}}"] == "1.0"
    assert values[f'condorbus_handled_messages_total{{queue="{config.namespace}.v1.live"}}'] == "505.0"
    each_cli.write_config("rules.all.after = 0")
    each_cli("consume", "notify", "--drain")
    values, found = metrics(indexer), each_cli.json("findings")
    assert {"pool_stale:silent", "gap:ok", "dead_letters"} <= {row["id"] for row in found}
    counts = Counter(row["severity"] for row in found)
    test = {
        "input_series": [
            {"series": name, "values": f"{float(value):f}x20"} for name, value in values.items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (severity) (ALERTS{alertstate="firing"})',
                "eval_time": "20m",
                "exp_samples": [{"labels": f'{{severity="{k}"}}', "value": v} for k, v in counts.items()],
            }
        ],
        "interval": "1m",
    }
    (tmp_path / "real.yml").write_text(
        json.dumps({"rule_files": [str(ROOT / "compose/alerts.yml")], "tests": [test]})
    )
    promtool("test", "rules", tmp_path / "real.yml")


def test_a_real_prometheus_scrapes_the_service_and_fires_an_alert(cli, condor):
    pool = condor()
    pool.advertise(slot("a", Cpus=4))
    service = start(cli, "run", "--kinds", "slot", "--interval", "1", "--pool", f"p={pool.address}")
    with Prometheus(service.url.removeprefix("http://")) as prometheus:

        def firing():
            return [
                each["labels"] for each in prometheus.ask("alerts")["alerts"] if each["state"] == "firing"
            ]

        [cpus] = wait_for(lambda: prometheus.ask("query?query=condorbus_slots_cpus")["result"], "a scrape")
        assert (cpus["metric"]["pool"], cpus["value"][1], firing()) == ("p", "4", [])
        with closing(Publisher(cli.config, threading.Event())) as publisher:
            publisher.publish_gap("p", Gap(reason="rotation", start=1, end=2), time.time())
        assert wait_for(firing, "the alert") == [
            {"alertname": "CondorbusFinding", "pool": "p", "rule": "gap", "severity": "warning"}
        ]


def test_healthz_follows_the_servers_and_not_the_pools(make_cli, rabbitmq, search, condor):
    cli, pool = make_cli("rabbitmq", "search"), condor()
    pool.advertise(slot("a"))
    with Relay(rabbitmq.port) as to_broker, Relay(search.port) as to_search:
        cli.environment["CONDORBUS_BROKER"] = f"amqp://guest:guest@127.0.0.1:{to_broker.port}/"
        cli.environment["CONDORBUS_SEARCH"] = f"http://127.0.0.1:{to_search.port}"
        pools = ("--pool", f"p={pool.address}", "--pool", f"down=127.0.0.1:{free_port()}")
        to_broker.cut(10**9)
        producer = start(cli, "produce", "--kinds", "slot", "--interval", "0.5", *pools)
        indexer = start(cli, "consume", "index")
        wait_for(lambda: "the broker" in wait_for_health(producer, 503), "the cause")
        to_broker.resume()
        polls = {
            f'condorbus_poll_success{{kind="slot",pool="{n}"}}': v for n, v in (("p", "1.0"), ("down", "0.0"))
        }
        wait_for(lambda: metrics(producer).items() >= polls.items(), "both polls")
        assert float(metrics(producer)['condorbus_published_messages_total{stream="snapshot"}']) > 0
        for relay, name, touched in (
            (to_search, "search server", [indexer]),
            (to_broker, "broker", [producer, indexer]),
        ):
            assert [wait_for_health(each, 200) for each in (producer, indexer)] == ["", ""]
            relay.cut(10**9)
            for each in touched:
                wait_for(lambda each=each, name=name: name in wait_for_health(each, 503), "the cause")
                assert metrics(each)["condorbus_healthy"] == "0.0"
            relay.resume()
        assert [wait_for_health(each, 200) for each in (producer, indexer)] == ["", ""]
    for each in (producer, indexer):
        each.terminate()
        assert each.wait() == 0
        lines = [json.loads(line) for line in each.err.read_text().splitlines()]
        assert {"info", "warning"} <= {line["level"] for line in lines}
        assert all(line["time"].endswith("Z") and "guest:guest" not in line["message"] for line in lines)


def test_the_last_error_is_json_too(cli):
    cli.write_config("log_format = 'json'\nlisten = 9118")
    line = json.loads(cli("status", "--broker", f"amqp://127.0.0.1:{free_port()}/", expect=1).stderr)
    assert (line["level"], "cannot reach" in line["message"]) == ("error", True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --once --listen 9118", "not both"),
        ("consume index --drain --listen 9118", "not both"),
        ("consume index --listen 70000", "not HOST:PORT"),
        ("status --log-format xml", "--log-format"),
        ("demo --listen 9118", "goes with --serve"),
    ],
)
def test_a_wrong_option_is_named(cli, arguments, words):
    assert words in cli(*arguments.split(), expect=2).stderr
