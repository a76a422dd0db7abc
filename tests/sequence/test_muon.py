import pytest
import torch

from recbole_guesr.sequence import muon
from recbole_guesr.sequence.muon import Muon, orthogonalised

SIZE = 8


def polar(matrix):
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    return left @ right


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(dtype):
    torch.manual_seed(0)
    left, right = (polar(each) for each in torch.randn(2, 3, SIZE, SIZE))
    squares = left * torch.logspace(-7, -5.5, SIZE) @ right
    found = left.mT @ orthogonalised(squares, dtype) @ right.mT
    sizes = found.diagonal(dim1=1, dim2=2)
    assert ((sizes > 0.6) & (sizes < 1.25)).all()
    assert (found - sizes.diag_embed()).abs().max() < 0.1


def test_no_gradient_gives_no_move():
    assert not orthogonalised(torch.zeros(1, SIZE, SIZE), torch.float32).any()


def test_stacked_steps_equal_a_loop_over_squares_and_adamw_for_the_rest():
    torch.manual_seed(0)
    shapes = [(3 * SIZE, SIZE), (SIZE, 11), (5, SIZE), (SIZE,), (20, SIZE)]
    fast = [torch.randn(shape, requires_grad=True) for shape in shapes]
    slow = [each.detach().clone() for each in fast]
    optimizer = Muon(fast, fast[:3], size=SIZE, dtype=torch.float32, lr=0.1, weight_decay=0.2)
    rest = torch.optim.AdamW(slow[3:], lr=0.1, betas=muon.BETAS, weight_decay=0.2)
    momenta = [torch.zeros(shape) for shape in shapes[:3]]
    for _ in range(3):
        for own, other in zip(fast, slow, strict=True):
            other.grad = torch.randn_like(own)
            own.grad = other.grad.clone()
        optimizer.step()
        rest.step()
        for matrix, momentum, side in zip(slow, momenta, (0, 1, 0), strict=False):
            momentum.mul_(0.9).add_(0.1 * matrix.grad)
            ahead = 0.1 * matrix.grad + 0.9 * momentum
            moves = [orthogonalised(each[None], torch.float32)[0] for each in ahead.split(SIZE, side)]
            matrix.mul_(1 - 0.1 * 0.2).sub_(0.1 * 0.2 * SIZE**0.5 * torch.cat(moves, side))
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=0)
