"""Run it as `pytest --warpsift=sm_90 examples/triton`, or with any other target."""

import problems
import pytest

from warpsift.triton import asarray


@pytest.mark.parametrize("workload", problems.TUTORIALS)
def test_the_kernel_agrees_with_numpy(workload):
    launch, outputs = workload(problems.Data(asarray))
    launch()
    problems.verify(outputs, problems.tolerance(workload))
