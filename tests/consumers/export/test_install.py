import base64
import json

import pytest

from tests.servers.certificates import Authority
from tests.servers.kibana import Kibana
from tests.servers.server import free_port
from tests.servers.tlsproxy import tls_proxy


def exported(cli, *arguments):
    return [json.loads(line) for line in cli("kibana", "export", *arguments).stdout.splitlines()]


@pytest.mark.parametrize(
    ("version", "flavour"), [("8.19.0", "kibana"), ("9.2.3", "kibana"), ("3.5.0", "opensearch")]
)
def test_install_writes_what_export_gives_and_a_second_time_nothing(cli, version, flavour):
    objects = exported(cli, "--for", flavour)
    assert sum(each["type"] == "dashboard" for each in objects) == 6
    with Kibana(version, base="/s/ops") as kibana:
        for _ in range(2):
            cli("kibana", "install", "--url", kibana.url + "/")
            assert (list(kibana.objects.values()), kibana.writes) == (objects, len(objects))


def test_an_edit_is_kept_and_a_deleted_object_comes_back_until_overwrite_is_asked_for(cli):
    edited, deleted = (("dashboard", f"{cli.config.namespace}-{name}") for name in ("pool", "gpus"))
    with Kibana() as kibana:
        cli("kibana", "install", "--url", kibana.url)
        kibana.objects[edited]["attributes"]["title"] = "Mine"
        del kibana.objects[deleted]
        assert "dashboard\t1\t6" in cli("kibana", "install", "--url", kibana.url).stdout
        assert deleted in kibana.objects
        assert kibana.objects[edited]["attributes"]["title"] == "Mine"
        cli("kibana", "install", "--url", kibana.url, "--overwrite")
        assert kibana.objects[edited]["attributes"]["title"].endswith("Pool")


@pytest.mark.parametrize("flavour", ["kibana", "opensearch"])
def test_every_dashboard_has_a_choice_of_pool_and_panels_that_do_not_overlap(cli, flavour):
    objects = {each["id"]: each for each in exported(cli, "--for", flavour)}
    for dashboard in (each for each in objects.values() if each["type"] == "dashboard"):
        references = {each["name"]: objects[each["id"]] for each in dashboard["references"]}
        panels = json.loads(dashboard["attributes"]["panelsJSON"])
        prefix = "{panelIndex}:" if flavour == "kibana" else ""
        shown = [references[(prefix + "{panelRefName}").format(**panel)] for panel in panels]
        cells = [
            (x, y)
            for grid in (panel["gridData"] for panel in panels)
            for x in range(grid["x"], grid["x"] + grid["w"])
            for y in range(grid["y"], grid["y"] + grid["h"])
        ]
        assert len(cells) == len(set(cells)) == 48 * (max(y for _, y in cells) + 1)
        if flavour == "kibana":
            [(name, control)] = json.loads(dashboard["attributes"]["controlGroupInput"]["panelsJSON"]).items()
            assert control["explicitInput"]["fieldName"] == "pool"
            assert references[f"controlGroup_{name}:optionsListDataView"]["type"] == "index-pattern"
        else:
            [control] = json.loads(shown[0]["attributes"]["visState"])["params"]["controls"]
            assert control["fieldName"] == "pool"
            assert control["indexPatternRefName"] == shown[0]["references"][0]["name"]


def test_patterns_that_lack_fields_get_ours_and_the_custom_ones_and_keep_their_edits(cli):
    def names(pattern):
        return {field["name"] for field in json.loads(pattern["attributes"]["fields"])}

    patterns = [each for each in exported(cli, "--for", "opensearch") if each["type"] == "index-pattern"]
    scripted = {"name": "Mine", "scripted": True, "script": "1"}
    with Kibana("3.7.0") as kibana:
        cli("kibana", "install", "--url", kibana.url)
        for each in patterns:
            del kibana.objects["index-pattern", each["id"]]["attributes"]["fields"]
        edited = kibana.objects["index-pattern", patterns[0]["id"]]["attributes"]
        edited |= {"fieldFormatMap": "{}", "fields": json.dumps([scripted])}
        kibana.indexed[edited["title"]] = [{"name": "Custom", "type": "number"}]
        assert f"fields to {len(patterns)} index" in cli("kibana", "install", "--url", kibana.url).stderr
        first, *rest = (kibana.objects["index-pattern", each["id"]] for each in patterns)
        assert list(map(names, rest)) == list(map(names, patterns[1:]))
        assert names(first) == names(patterns[0]) | {"Mine", "Custom"}
        assert first["attributes"]["fieldFormatMap"] == "{}"
        assert scripted in json.loads(first["attributes"]["fields"])
        writes = kibana.writes
        cli("kibana", "install", "--url", kibana.url)
        assert kibana.writes == writes


def test_two_namespaces_share_no_object_and_export_needs_no_server(cli):
    nowhere = ("--search", f"http://127.0.0.1:{free_port()}")
    one, other = (exported(cli, "--namespace", name, *nowhere) for name in ("one", "other"))
    assert len({each["id"] for each in one + other}) == 2 * len(one)


def test_a_password_goes_over_tls_and_into_no_output(cli, tmp_path):
    authority = Authority(tmp_path)
    with (
        Kibana(authorization="Basic " + base64.b64encode(b"elastic:hunter2").decode()) as kibana,
        tls_proxy(kibana.server_port, authority.issue("localhost")) as port,
    ):
        cli.environment["CONDORBUS_KIBANA_PASSWORD"] = "hunter2"
        command = ("kibana", "install", "--url", f"https://elastic@localhost:{port}")
        assert "kibana_access.ca_file" in cli(*command, expect=1).stderr
        cli.environment["CONDORBUS_KIBANA_CA_FILE"] = str(authority.file)
        done = cli(*command)
        assert kibana.objects
        wrong = cli("kibana", "install", "--url", f"https://elastic:hunter3@localhost:{port}", expect=1)
        assert "refused the user name or password" in wrong.stderr
        assert "hunter" not in done.stdout + done.stderr + wrong.stderr


def test_what_is_not_a_fit_kibana_gets_one_line(cli, search):
    with Kibana("7.17.0") as old, Kibana("2.19.0") as other:
        for arguments, words in (
            ([old.url], "need 8.8 or later"),
            ([search.url], "not that of the search server"),
            ([f"http://127.0.0.1:{free_port()}"], "Connection refused"),
            ([other.url, "--for", "kibana"], "not in the schema"),
        ):
            [line] = cli("kibana", "install", "--url", *arguments, expect=1).stderr.splitlines()
            assert words in line
    assert "--url" in cli("kibana", "install", expect=2).stderr
    assert "http://" in cli("kibana", "install", "--url", "localhost:5601", expect=2).stderr
