"""Run it as `pytest --warpsift=sm_90 examples/triton`, or with any other target."""

import pytest
import workloads

from warpsift.triton import asarray


@pytest.mark.parametrize("workload", workloads.TUTORIALS)
def test_the_kernel_agrees_with_numpy(workload):
    launch, outputs = workload(workloads.Data(asarray))
    launch()
    workloads.verify(outputs, workloads.tolerance(workload))
