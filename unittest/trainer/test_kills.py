"""A run that is killed, or finds the disk full, resumes to the bits of one that never stopped."""

import json
import random
import shlex
import subprocess
import time

import pytest

KILLS = 100
PASSES = 12
FLAGS = [
    f"--num_passes={PASSES}",
    "--saving_period_by_batches=9",
    "--keep_checkpoints=2",
    "--log_period=1",
    "--trainer_count=1",
    "--resume",
]
LAST = f"pass-{PASSES - 1:05}"


@pytest.fixture
def whole(project):
    """What a run that never stopped leaves."""
    project.write_data(training=200)
    project.write_stateful_config()
    project.edit_config("model_config {", "save_best: true model_config {")
    project.train(*FLAGS, "--save_dir=whole")
    return outcome(project, "whole")


def outcome(project, save_dir):
    last = project.files(f"{save_dir}/{LAST}")
    del last["trainer.state"]  # it counts seconds too
    lines = (project.folder / save_dir / "metrics.jsonl").read_text().splitlines()
    costs = [record["cost"] for record in map(json.loads, lines) if "cost" in record]
    assert len(costs) >= PASSES
    return last, (project.folder / save_dir / "best.paddle").read_bytes(), costs


def run_until_killed(project, save_dir, draws):
    """False if it ended first. Half of the kills aim at a save, since that is what could tear."""
    command = [project.paddle.binary, *project.words(*FLAGS, f"--save_dir={save_dir}")]
    with subprocess.Popen(
        command, cwd=project.folder, stderr=subprocess.PIPE, text=True, pipesize=4096
    ) as child:
        log = [child.stderr.readline() for _ in range(draws.randrange(30))]
        if draws.random() < 0.5:
            while (line := child.stderr.readline()) and "Saving" not in line:
                log.append(line)
        time.sleep(draws.uniform(0, 0.003) if log else draws.uniform(0, 0.05))
        child.kill()
        assert child.wait() in (0, -9), "".join(log) + child.stderr.read()
        return child.returncode != 0


def test_a_run_that_is_killed_at_random_moments_always_resumes(project, whole):
    draws, kills, runs = random.Random(1), 0, 0
    while kills < KILLS:
        save_dir, runs = f"run{runs}", runs + 1
        while kills < KILLS and run_until_killed(project, save_dir, draws):
            kills += 1
        project.train(*FLAGS, f"--save_dir={save_dir}")
        assert outcome(project, save_dir) == whole
        assert not list((project.folder / save_dir).glob(".*")), "half-written files are left"


@pytest.mark.parametrize("free_kib", range(0, 132, 12))
def test_a_run_that_fills_the_disk_says_so_and_resumes(project, whole, free_kib):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot mount a small disk")
    train = shlex.join([project.paddle.binary, *project.words(*FLAGS, "--save_dir=disk/run")])
    script = f"""
        set -e
        mkdir disk && mount -t tmpfs -o size=4m none disk
        {train} --num_passes=3 2>/dev/null
        rm disk/run/report.html  # or the next run would make room by removing it
        mount -o remount,size=$(($(du -sk disk | cut -f1) + {free_kib}))k disk
        if {train} 2>full.log; then exit 3; fi
        mount -o remount,size=4m disk
        {train}
        cp -r disk/run out
    """
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=project.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "No space left on device" in (project.folder / "full.log").read_text()
    assert outcome(project, "out") == whole
