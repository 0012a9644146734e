"""metrics.jsonl, TensorBoard's events, report.html and `paddle report`."""

import html
import json
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

KEPT_METRICS = Path(__file__).parent / "metrics_v1.jsonl"
FIGURES = ("batches", "training", "validation", "test")
MARKUP = "</script><!--<img src=x>"


def records(project, *types, run="out"):
    lines = (project.folder / run / "metrics.jsonl").read_text().splitlines()
    parsed = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    return [record for record in parsed if not types or record["type"] in types]


def figures(project, run="out"):
    found = records(project, *FIGURES, run=run)
    return [{**record, "seconds": 0, "time": 0} for record in found]


def runs_in(page):
    return json.loads(re.search(r'id="runs">(.*?)</script>', page.read_text(), re.S)[1])


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def events(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    rest, found = path.read_bytes(), []
    while rest:
        end = 12 + struct.unpack_from("<Q", rest)[0]
        assert rest[8:12] == masked_crc(rest[:8])
        assert rest[end : end + 4] == masked_crc(rest[12:end])
        found.append(rest[12:end])
        rest = rest[end + 4 :]
    return found


def add_evaluator(project, name, kind):
    evaluator = f'evaluators {{ name: "{name}" type: "{kind}" input_layers: ["guess", "y"] }}'
    project.edit_config('evaluators { name: "error"', evaluator + ' evaluators { name: "error"')


def use_labels(project, classes, test_labels):
    project.write_data(test=len(test_labels))
    np.save(project.folder / "y.npy", np.load(project.folder / "y.npy") % classes)
    np.save(project.folder / "ty.npy", test_labels)
    project.edit_config('"data" size: 3', f'"data" size: {classes}')
    project.edit_config('"fc" size: 3', f'"fc" size: {classes}')


def test_the_metrics_and_events_are_those_of_the_log(project):
    log = project.train("--num_passes=2", "--log_period=2")
    found = records(project, *FIGURES)
    assert [(one["type"], one["pass"], one.get("batch"), one["step"]) for one in found[4:]] == [
        ("batches", 1, 2, 7),
        ("batches", 1, 4, 9),
        ("training", 1, None, 10),
        ("test", 1, None, 10),
    ]
    logged = [project.figures(line, "(?:Current|Avg)?[Cc]ost")[-1] for line in project.reports(log)]
    assert [one["cost"] for one in found] == pytest.approx(logged, rel=1e-5)
    assert found[-1]["evaluators"] == {"error": pytest.approx(project.figures(log, "error")[-1])}
    assert records(project)[-1]["status"] == "finished"

    first, *scalars = events(project.folder / "out")
    assert first.endswith(b"brain.Event:2")
    for event, one in zip(scalars, found, strict=True):
        assert event[9:11] == bytes([0x10, one["step"]])
        assert f"cost/{one['type']}\x15".encode() + struct.pack("<f", one["cost"]) in event


def test_evaluators_of_one_name_stay_apart(project):
    add_evaluator(project, "error", "log_loss")
    project.train()
    (test,) = records(project, "test")
    assert list(test["evaluators"]) == ["error", "error#2"]
    assert test["evaluators"]["error"] == pytest.approx(test["cost"], rel=1e-5)


@pytest.mark.parametrize("start", [1, 2])
def test_a_resume_drops_what_came_after_its_checkpoint(project, start):
    project.train("--num_passes=3", "--log_period=2")
    whole = figures(project)
    with (project.folder / "out/metrics.jsonl").open("a") as file:
        file.write('{"type":"batches","pa')
    project.train(f"--start_pass={start}", f"--num_passes={3 - start}", "--log_period=2")
    assert figures(project) == whole
    assert len(events(project.folder / "out")) == 1 + len(whole)
    assert len(records(project, "end")) == 1


def test_an_interrupted_run_has_a_page_and_goes_on_from_there(project):
    project.write_data(training=2400)
    project.train("--log_period=1", "--save_dir=whole")
    command = [project.paddle.binary, *project.words("--log_period=1")]
    with subprocess.Popen(
        command, cwd=project.folder, stderr=subprocess.PIPE, text=True, pipesize=4096
    ) as child:
        assert any("Batch=3 " in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        child.stderr.read()
    (run,) = runs_in(project.folder / "out/report.html")
    assert run["records"][-1]["status"] == "interrupted"
    project.train("--log_period=1", "--start_pass=0")
    assert figures(project) == figures(project, "whole")


def test_a_fresh_run_sets_the_old_one_aside(project):
    project.train("--num_passes=3")
    old = (project.folder / "out/metrics.jsonl").read_bytes()
    project.train()
    assert [one["pass"] for one in records(project, *FIGURES)] == [0, 0]
    assert len(events(project.folder / "out")) == 3
    assert (project.folder / "out/metrics.previous.jsonl").read_bytes() == old


def test_a_failed_run_has_a_page_with_its_error(project):
    np.save(project.folder / "x.npy", np.full((40, 6), 1e30, np.float32))
    project.write_config(layers="", settings="learning_rate: 1e30")
    error = project.fail()
    end = runs_in(project.folder / "out/report.html")[0]["records"][-1]
    assert end["status"] == "failed"
    assert "pass 0" in end["message"] and end["message"] in error


@pytest.mark.parametrize("blocked", ["metrics.jsonl", "report.html"])
def test_a_report_that_cannot_be_written_is_a_warning(project, blocked):
    (project.folder / "out" / blocked).mkdir(parents=True)
    log = project.train("--num_passes=2")
    assert re.search(f"its report is incomplete: .*{blocked}", log)
    assert project.saved() == ["pass-00000", "pass-00001"]


def test_two_classes_have_the_evaluators_figures(project):
    use_labels(project, 2, np.arange(3000) % 3 // 2)
    add_evaluator(project, "auc", "last-column-auc")
    project.train("--num_passes=2")
    (record,) = records(project, "classifiers")
    (classifier,) = record["classifiers"]
    (curve,) = classifier["curves"]
    values = records(project, "test")[-1]["evaluators"]
    assert (record["pass"], record["data"], curve["name"]) == (1, "test", "1")
    assert np.sum(classifier["confusion"], axis=1).tolist() == [2000, 1000]
    assert np.trace(classifier["confusion"]) / 3000 == pytest.approx(1 - values["error"])
    assert curve["auc"] == pytest.approx(values["auc"], abs=1e-3)

    lowest, negatives, positives, scores = np.transpose(curve["bins"])
    assert len(lowest) < 250 and (negatives.sum(), positives.sum()) == (2000, 1000)
    means = scores / (negatives + positives)
    assert all(means >= lowest) and all(means[1:] <= lowest[:-1])


CHURN = """
data_config {
  file_names: "churn.csv"  validation { share: 0.25 }
  slot { type: "numbers" column: "age" }
  slot { type: "label" column: "churned" }
}
test_data_config { file_names: "churn.csv" }
opt_config { batch_size: 10 learning_rate: 1e-30 }
early_stopping { patience: 2 }
decision_threshold { value: 0.3 }
model_config {
  layers { name: "guess" type: "fc" active_type: "softmax" input: "age" }
  layers { type: "cross_entropy" input: ["guess", "churned"] }
}
"""


def test_named_classes_are_counted_on_the_validation_data_of_the_best_pass(project):
    rows = [f"{age},{MARKUP if age < 80 else 'stays'}" for age in range(200)]
    project.paddle.write("churn.csv", "\n".join(["age,churned", *rows]))
    project.paddle.write("net.pbtxt", CHURN)
    project.train("--num_passes=9")
    (best,) = records(project, "best")
    (record,) = records(project, "classifiers")
    (classifier,) = record["classifiers"]
    assert (best["pass"], best["threshold"]) == (0, 0.3)
    assert (record["pass"], record["data"]) == (0, "validation")
    assert classifier["rows"] == records(project, "validation")[0]["samples"] < 200
    assert [one["name"] for one in classifier["classes"]] == [MARKUP, "stays"]
    assert records(project)[-1]["status"] == "stopped early"
    assert MARKUP not in (project.folder / "out/report.html").read_text()


def test_many_classes_are_cut_to_the_most_frequent(project):
    use_labels(project, 500, np.concatenate([np.arange(500), [499] * 20]))
    project.train()
    (classifier,) = records(project, "classifiers")[0]["classifiers"]
    assert classifier["class_count"] == 500
    assert (classifier["classes"][0]["name"], classifier["classes"][0]["rows"]) == ("499", 21)
    assert np.sum(classifier["confusion"], axis=1).tolist() == [21] + [1] * 29 + [470]
    assert len(classifier["curves"]) == 1


def test_the_command_writes_a_page_again_and_compares_runs(project):
    project.train("--save_dir=a/run")
    page = project.folder / "a/run/report.html"
    written = page.read_bytes()
    page.unlink()
    assert project.paddle.succeed("report", "a/run").stdout == "Wrote a/run/report.html\n"
    assert page.read_bytes() == written
    assert b"Released under the MIT License" in written

    project.paddle.write("b/run/metrics.jsonl", KEPT_METRICS.read_text())
    project.paddle.succeed("report", "a/run/", "b/run/metrics.jsonl")
    new, kept = runs_in(project.folder / "comparison.html")
    assert (new["name"], kept["name"]) == ("a/run", "b/run")
    assert kept["records"] == records(project, run="b/run")


def test_a_long_run_is_thinned_for_the_page(project):
    run, batches = map(json.loads, KEPT_METRICS.read_text().splitlines()[:2])
    lines = [run] + [{**batches, "batch": n, "step": n, "cost": None} for n in range(1, 5001)]
    project.paddle.write("long/metrics.jsonl", "\n".join(map(json.dumps, lines)))
    project.paddle.succeed("report", "long", "--output", "page.html")
    kept = runs_in(project.folder / "page.html")[0]["records"]
    assert 1000 < len(kept) < 2003 and kept[-1]["step"] == 5000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "expected: paddle report RUN..."),
        (["."], "there is no file ./metrics.jsonl"),
        (["net.pbtxt"], "net.pbtxt: it has no record of a run"),
        (["later"], "it has version 2; expected 1"),
        (["later", "--out=x"], "unknown flag '--out=x'"),
        (["later", "--output=later/metrics.jsonl"], "expected another file for the output"),
    ],
)
def test_the_command_refuses(project, words, message):
    project.paddle.write("later/metrics.jsonl", '{"type":"run","version":2}\n')
    assert message in project.paddle.fail("report", *words)


# Uses the controls, and then notes on each canvas whether it has been painted.
PROBE = """<script>
for (const box of document.querySelectorAll("input[type=checkbox]")) box.click();
for (const canvas of document.querySelectorAll("canvas")) {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const hasPoints = Chart.getChart(canvas).data.datasets[0].data.length > 0;
  canvas.dataset.drawn = hasPoints && pixels.some(Boolean);
}
</script>"""


def shown_in_chromium(page):
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent}/profile"]
    command = ["chromium", *flags, "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert ":CONSOLE" not in done.stderr, done.stderr
    return done.stdout[done.stdout.rindex("<header>") :]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("others", [[], [KEPT_METRICS]])
def test_chromium_draws_the_page_and_shows_names_as_text(project, others):
    add_evaluator(project, MARKUP + r"\377", "log_loss")
    project.edit_config('name: "hidden"', 'name: "<b>&amp;"')
    project.train("--num_passes=2", "--log_period=2", errors="replace")
    project.paddle.succeed("report", "out", *others, "--output=page.html")
    shown = shown_in_chromium(project.folder / "page.html")
    assert re.findall(r'data-drawn="(\w+)"', shown) == ["true"] * 6
    assert f"<h3>{html.escape(MARKUP)}\ufffd</h3>" in shown
    assert html.escape("<b>&amp;") in shown
    assert not re.search("<(img|b)[ >]", re.sub('"[^"]*"', "", shown))
