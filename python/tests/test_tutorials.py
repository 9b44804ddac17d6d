"""The kernels of examples/triton are clean and agree with NumPy."""

import re
import shutil
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "triton"
sys.path.insert(0, str(EXAMPLES))
import problems

import warpsift
from warpsift.triton import asarray, simulate


def run(workload, target, **configuration):
    launch, outputs = workload(problems.Data(asarray), **configuration)
    with simulate(target) as simulation:
        launch()
    assert simulation.reports
    problems.verify(outputs, problems.tolerance(workload))


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "gfx942"])
@pytest.mark.parametrize("workload", problems.TUTORIALS)
def test_a_tutorial_kernel_is_clean_and_right(workload, target):
    run(workload, target)


@pytest.mark.parametrize(
    ("workload", "configuration"),
    [
        (problems.device_descriptor_matmul, {"BM": 128, "SPECIALISE": True}),
        (problems.device_descriptor_matmul, {}),
        (problems.matmul, {"BM": 128, "num_ctas": 2}),
    ],
)
def test_specialised_warps_scratch_memory_and_clusters_work(workload, configuration):
    run(workload, "sm_90", **configuration)


def test_the_saved_attention_of_a_cluster_races_until_its_barrier_holds_the_cluster(tmp_path):
    folder = shutil.copytree(EXAMPLES / "cluster_attention", tmp_path / "saved")
    (race,) = warpsift.check(folder / "launch.toml").findings
    assert (race.hazard, race.accesses[0].cta, race.accesses[1].cta) == ("RAW", 0, 1)
    code = folder / "kernel.ptx"
    whole_cluster = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
    code.write_text(re.sub(r"bar\.sync\s+0;", whole_cluster, code.read_text()))
    assert warpsift.check(folder / "launch.toml")
