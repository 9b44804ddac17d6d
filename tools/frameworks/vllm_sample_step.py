"""One step of vLLM's sampler for DiffusionGemma, through its own wrapper."""

import torch
from vllm.model_executor.models.diffusion_gemma_sampler import sample_step

REQUESTS, WORDS = 2, 1000
#: From this length on, the wrapper asks for more than one warp.
CANVAS = 512

torch.set_default_device("cuda")
torch.manual_seed(0)


def tokens(*rows: int) -> torch.Tensor:
    return torch.randint(WORDS, (REQUESTS, *rows, CANVAS))


def each(value: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.full((REQUESTS,), value, dtype=dtype)


sample_step(
    new_tokens=tokens(),
    argmax_tokens=tokens(),
    token_entropy=torch.rand(REQUESTS, CANVAS),
    random_tokens=tokens(),
    decode_slots=torch.arange(REQUESTS),
    decode_idx=torch.arange(REQUESTS),
    valid_canvas_len=each(CANVAS, torch.int64),
    canvas=tokens(),
    argmax_canvas=tokens(),
    history=tokens(2),
    pin_mask=torch.zeros(REQUESTS, CANVAS, dtype=torch.bool),
    seed_canvas=tokens(),
    step=each(2, torch.int32),
    is_encoder_phase=each(False, torch.bool),
    confident=each(False, torch.bool),
    history_len=each(2, torch.int32),
    max_steps=each(4, torch.int32),
    read_only=each(False, torch.bool),
    sampled=tokens().int(),
    num_sampled=each(0, torch.int32),
    confidence_threshold=0.005,
    entropy_bound=0.1,
)
