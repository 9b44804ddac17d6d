"""Races in the Triton kernels of vLLM 0.36.0 and SGLang 1.0.1, each met through the library's own wrapper."""

from types import SimpleNamespace

import pytest
import torch

pytestmark = pytest.mark.warpsift(expect="race")


@pytest.fixture(autouse=True)
def on_the_device():
    torch.manual_seed(0)
    with torch.device("cuda"):
        yield


def ints(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


def test_vllm_reads_a_step_that_thread_0_overwrites():
    from vllm.model_executor.models.diffusion_gemma_sampler import sample_step

    # From this length on, the wrapper asks for more than one warp.
    length = 512

    def tokens(*rows):
        return torch.randint(1000, (1, *rows, length))

    sample_step(
        **{name: tokens() for name in ("new_tokens", "argmax_tokens", "random_tokens")},
        **{name: tokens() for name in ("canvas", "argmax_canvas", "seed_canvas")},
        **{name: ints(0).bool() for name in ("is_encoder_phase", "confident", "read_only")},
        token_entropy=torch.rand(1, length),
        decode_slots=ints(0).long(),
        decode_idx=ints(0).long(),
        valid_canvas_len=ints(length).long(),
        history=tokens(2),
        pin_mask=torch.zeros(1, length, dtype=torch.bool),
        step=ints(2),
        history_len=ints(2),
        max_steps=ints(4),
        sampled=tokens().int(),
        num_sampled=ints(0),
        confidence_threshold=0.005,
        entropy_bound=0.1,
    )


def test_vllm_shifts_tokens_and_embeddings_in_place():
    from vllm.v1.worker.gpu.spec_decode.multi_module_mtp.speculator import update_draft_inputs

    length = 300
    buffers = SimpleNamespace(input_ids=torch.arange(length).int(), query_start_loc=ints(0, length))
    draft, embeddings = torch.randn(1, 512).bfloat16(), torch.randn(length, 512).bfloat16()
    update_draft_inputs(
        ints(7).long(), draft, buffers, embeddings, ints(length - 1).long(), ints(0), 1
    )


def test_sglang_reads_a_count_that_thread_0_overwrites():
    from sglang.kernels.ops.sampling.textseal_selector import prepare_watermark_contexts_triton

    prepare_watermark_contexts_triton(
        token_ids=ints([1, 2, 3, 4]),
        lengths=ints(4),
        write_positions=ints(0),
        watermarked_context_hashes=torch.zeros(1, 64, dtype=torch.int32),
        num_watermarked_contexts=ints(0),
        req_pool_indices=ints(0),
        context_windows=ints(4),
        watermark_enabled=ints(1).bool(),
        top_ks=ints(5),
        output_context_hashes=ints(0).long(),
        output_eligible=ints(0).bool(),
    )
