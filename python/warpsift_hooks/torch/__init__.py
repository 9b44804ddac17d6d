"""A CUDA build of torch on the stand-in.

Its tensors, streams, events and graphs are the real ones. Its own kernels hold no PTX, so ATen's
operators run on the CPU instead, each as a task in its stream.
"""

import glob
import os
import shutil

import torch

from . import allocator, graphs, operators


def install() -> None:
    allocator.install()
    operators.install()
    graphs.install()
    # Tests sleep to provoke a race, which is found without.
    torch._C._cuda_sleep = lambda cycles: None
    # cuDNN has a static runtime, and the fused kernels have no twins on the CPU.
    torch._C._set_cudnn_enabled(False)
    for backend in "flash", "mem_efficient", "cudnn", "math":
        getattr(torch._C, f"_set_sdp_use_{backend}")(backend == "math")
        setattr(torch._C, f"_set_sdp_use_{backend}", lambda is_enabled: None)
    # Torch looks for nvcc in a toolkit, and not among the wheels that lie beside it.
    packages = glob.escape(os.path.dirname(torch.__path__[0]))
    for nvcc in [] if shutil.which("nvcc") else glob.glob(f"{packages}/nvidia/cu*/bin/nvcc"):
        os.environ.setdefault("CUDA_HOME", os.path.dirname(os.path.dirname(nvcc)))
