"""Muon: momentum whose update of each weight matrix is made orthogonal (Jordan et al., 2024).

PyTorch's own takes only two-dimensional parameters, and leaves the rest to a second optimiser.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ROUNDS = 5
ADAMW_RMS = 0.2
"""The usual size of AdamW's update. Muon's is scaled to it, so one learning rate suits both."""
MIN_SIDE = 8


def is_matrix(parameter: Tensor) -> bool:
    """Whether it mixes many inputs into many outputs, unlike a depthwise filter or a gain."""
    return parameter.dim() > 1 and min(parameter.shape[:2]) >= MIN_SIDE


class Muon(torch.optim.AdamW):
    """Groups with `matrices` set get Muon's update, and the others AdamW's."""

    arithmetic = torch.float32
    """bfloat16 is exact enough, and twice as fast where the hardware has it."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if group["matrices"] and parameter.grad is not None:
                        self._update(parameter, parameter.grad, group)
                        parameter.grad = None  # So AdamW passes over it.
        super().step()
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, momentum = self.state[parameter], group["betas"][0]
        if not state:
            # AdamW expects a `step` in every state that it loads.
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
        ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - momentum), momentum)
        matrix = orthogonalised(ahead.flatten(1).to(self.arithmetic))
        size = group["lr"] * ADAMW_RMS * max(matrix.shape) ** 0.5
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.sub_(matrix.reshape(parameter.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
