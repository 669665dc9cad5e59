import json
import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from deploy.stack.server import free_port
from tests.support.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
ANSWER = b'{"type":"response","event_id":"e1","student_id":"ada","correct":true}'


def load(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def container(manifest):
    (only,) = load(f"kubernetes/{manifest}.yaml")[0]["spec"]["template"]["spec"]["containers"]
    return only


def queries():
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    rules = [
        rule for group in load("monitoring/alerts.yml")[0]["groups"] for rule in group["rules"]
    ]
    return [query["expr"] for query in [*rules, *(t for panel in panels for t in panel["targets"])]]


def start_as_deployed(stack, manifest):
    """Run a manifest's command, but on loopback and on a free port."""
    own, port = container(manifest), free_port()
    replaced = {"0.0.0.0": "127.0.0.1", str(own["ports"][0]["containerPort"]): port}
    assert replaced.keys() <= set(own["args"])
    process = stack.start(*(replaced.get(argument, argument) for argument in own["args"]))
    return process, f"http://127.0.0.1:{port}"


def get(address):
    with urlopen(address, timeout=120) as reply:
        return reply.read().decode()


def answers(address):
    try:
        return bool(get(address))
    except HTTPError:
        return False


@pytest.fixture
def addresses(stack):
    worker, worker_address = start_as_deployed(stack, "worker")
    stack.wait_until_ready(worker)
    gateway, gateway_address = start_as_deployed(stack, "gateway")
    gateway.wait_for_log("Serving on")
    post = Request(f"{gateway_address}/v1/events", ANSWER, {"Content-Type": "application/json"})
    get(post)
    return worker_address, gateway_address


def test_an_upgrade_stops_the_old_pods_before_it_starts_new_ones():
    assert load("kubernetes/pod.yaml")[0]["spec"]["strategy"] == {"type": "Recreate"}


def test_deployed_commands_pass_their_probes_and_export_all_that_monitoring_names(addresses):
    probes = [probe for name, probe in container("pod").items() if name.endswith("Probe")]
    assert len(probes) == 3
    samples = []
    for address in addresses:
        for probe in probes:
            wait_until(lambda url=address + probe["httpGet"]["path"]: answers(url), probe)
        for family in text_string_to_metric_families(get(f"{address}/metrics")):
            samples += family.samples

    for name in ("learnstream_derivations_total", "learnstream_parameter_records_total"):
        assert any(name in query for query in queries()), f"{name} is not on the dashboard"
    for query in queries():
        selectors = re.findall(r"\b((?:learnstream|process)_\w+)(?:\{(.*?)\})?", query)
        assert selectors, query
        for name, matchers in selectors:
            series = [sample.labels for sample in samples if sample.name == name]
            assert series, f"{name} is not exported"
            for label, choices in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                values = {labels[label] for labels in series}
                # A gateway that never failed has no series with a status of 5...
                assert set(choices.split("|")) - {"5.."} <= values, query
        names = {name for name, _ in selectors}
        labels = {label for sample in samples if sample.name in names for label in sample.labels}
        for grouping in re.findall(r"by \((.*?)\)", query):
            assert set(grouping.split(", ")) <= labels, query
