"""The fused cells of LSTM and GRU, which torch has only for CUDA.

A forward cell leaves its gates in a workspace for the backward one.
"""

from typing import Any

import torch


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm(inputs: Any, hidden: Any, cell: Any, input_bias: Any = None, bias: Any = None) -> Any:
    i, f, g, o = (_biased(inputs, input_bias) + _biased(hidden, bias)).chunk(4, 1)
    i, f, g, o = gates = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    new = f * cell + i * g
    return o * new.tanh(), new, torch.cat(gates, 1)


def _lstm_backward(
    of_hidden: Any, of_new: Any, cell: Any, new: Any, workspace: Any, has_bias: bool
) -> Any:
    """`of_` names a gradient."""
    (i, f, g, o), squashed = workspace.chunk(4, 1), new.tanh()
    of_hidden, of_new = (0 if it is None else it for it in (of_hidden, of_new))
    of_new = of_new + of_hidden * o * (1 - squashed**2)
    slopes = [g * i * (1 - i), cell * f * (1 - f), i * (1 - g**2)]
    of_gates = torch.cat([*(of_new * it for it in slopes), of_hidden * squashed * o * (1 - o)], 1)
    return of_gates, of_new * f, of_gates.sum(0) if has_bias else None


def _gru(inputs: Any, hidden: Any, state: Any, input_bias: Any = None, bias: Any = None) -> Any:
    input_r, input_z, input_n = _biased(inputs, input_bias).chunk(3, 1)
    hidden_r, hidden_z, hidden_n = _biased(hidden, bias).chunk(3, 1)
    r, z = (input_r + hidden_r).sigmoid(), (input_z + hidden_z).sigmoid()
    n = (input_n + r * hidden_n).tanh()
    return n + z * (state - n), torch.cat([r, z, n, state, hidden_n], 1)


def _gru_backward(of_new: Any, workspace: Any, has_bias: bool) -> Any:
    r, z, n, state, hidden_n = workspace.chunk(5, 1)
    of_n = of_new * (1 - z) * (1 - n**2)
    shared = [of_n * hidden_n * r * (1 - r), of_new * (state - n) * z * (1 - z)]
    of_gates = [torch.cat([*shared, last], 1) for last in (of_n, of_n * r)]
    return *of_gates, of_new * z, *(it.sum(0) if has_bias else None for it in of_gates)


KERNELS: dict[str, Any] = {
    "_thnn_fused_lstm_cell": _lstm,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_backward,
    "_thnn_fused_gru_cell": _gru,
    "_thnn_fused_gru_cell_backward": _gru_backward,
}
