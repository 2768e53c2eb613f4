import json
import socket
import threading
import urllib.request
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.runtime.conftest import WALK


def test_prometheus_parses_metrics_that_count_every_tick(launch):
    name = 'a "quoted" \\ name'
    run = launch("--metrics", 0, "--set", "drift=3,1", name=name)
    run.later()
    ticks = run.ask("pause")["tick"]
    with urllib.request.urlopen(run.address()) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    result, values = run.stop(), {}
    for sample in (sample for family in families for sample in family.samples if sample.labels.get("world") == name):
        values[sample.name, sample.labels.get("system") or sample.labels.get("phase")] = sample.value
    assert values["tickfence_ticks_total", None] == values["tickfence_system_duration_seconds_count", "walk"] == ticks
    assert all(values["tickfence_phase_duration_seconds_count", phase] == ticks for phase in result["phases"])
    assert values["tickfence_migrations_total", None] == result["counter_sums"]["migrations"] > 0
    for counter in (counter for counter in result["counters"] if "." not in counter):
        assert {(f"tickfence_{counter}", None), (f"tickfence_{counter}_total", None)} & values.keys()


def test_an_otlp_receiver_gets_the_metrics(tickfence):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                ExportMetricsServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        tickfence("run", WALK, "--ticks", 9, "--workers", 0, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint)
        server.shutdown()
    metrics = {metric.name: metric for metric in received[-1].resource_metrics[0].scope_metrics[0].metrics}
    assert [point.count for point in metrics["tickfence.phase.duration"].histogram.data_points] == [9] * 7
    assert metrics["tickfence.entities"].gauge.data_points[0].as_int == 200


def test_a_port_in_use_and_a_missing_extra_each_get_a_sentence(tickfence, write_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = tickfence("run", WALK, "--workers", 0, "--metrics", taken.getsockname()[1])
    assert (done.returncode, "already in use" in done.stderr) == (2, True)
    model = write_file("bare.py", f"{WALK.read_text()}\nimport sys\nsys.modules['opentelemetry'] = None\n")
    done = tickfence("run", model, "--workers", 0, "--metrics", 0)
    assert (done.returncode, "tickfence[monitor]" in done.stderr) == (2, True)


def test_a_trace_has_a_track_per_worker_and_phases_that_fill_the_fence(tickfence, tmp_path):
    done = tickfence("run", WALK, "--ticks", 20, "--workers", 2, "--trace", "trace.json", "--json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert list(tracks.values()) == ["ticks", "fence", "worker 1", "worker 2"]
    slices = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        slices[event["args"]["tick"], event["cat"]].append(event)
    for number in range(20):
        (tick,), (fence,) = slices[number, "tick"], slices[number, "fence"]
        assert sum(phase["dur"] for phase in slices[number, "phase"]) == pytest.approx(fence["dur"], abs=0.01)
        assert {task["name"] for task in slices[number, "task"]} == {"walk", "survey"}
        for stage in slices[number, "stage"]:
            assert tracks[stage["tid"]].startswith("worker")
            assert tick["ts"] <= stage["ts"] <= stage["ts"] + stage["dur"] <= tick["ts"] + tick["dur"]
    longest = max(slices[number, "fence"][0]["dur"] for number in range(20))
    assert longest == pytest.approx(1e3 * json.loads(done.stdout)["fence_ms"]["max"], abs=0.01)
