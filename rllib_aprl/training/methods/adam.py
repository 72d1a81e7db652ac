"""torch's Adam, quick to start."""

from inspect import unwrap

import torch

_ADAM = torch.optim.Adam


class Adam(torch.optim.Adam):
    """torch wraps these methods to hide them from its compiler, which takes 2 s to import."""

    add_param_group = unwrap(_ADAM.add_param_group)
    zero_grad = unwrap(_ADAM.zero_grad)
    state_dict = unwrap(_ADAM.state_dict)
    load_state_dict = unwrap(_ADAM.load_state_dict)
    step = torch.no_grad()(unwrap(_ADAM.step))
