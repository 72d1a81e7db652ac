"""Stein variational policy gradient (Liu et al. 2017), as pure functions."""

import math

import torch
from torch import Tensor


def stein_direction(parameters: Tensor, gradients: Tensor, temperature: float) -> Tensor:
    """Where each particle should go: along its neighbours' gradients, and away from them.

    Both arguments and the result have a row per particle.
    """
    count = len(parameters)
    centred = parameters - parameters.mean(dim=0)  # so that the products below lose few digits
    products = centred @ centred.T
    lengths = products.diagonal()
    distances = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    # A lone particle, or a crowd in one place, has a median of 0.
    bandwidth = distances.quantile(0.5).clamp(min=1e-12) / (2 * math.log(count + 1))
    kernel = torch.exp(-distances / (2 * bandwidth)).fill_diagonal_(0)
    repulsion = (kernel.sum(dim=1, keepdim=True) * centred - kernel @ centred) / bandwidth
    return ((gradients + kernel @ gradients) / temperature + repulsion) / count


def bootstrapped_returns(rewards: Tensor, goes_on: Tensor, last: Tensor, gamma: float) -> Tensor:
    """(particles, steps), from the value of the state after the last step."""
    returns, later = torch.empty_like(rewards), last
    for step in reversed(range(rewards.shape[1])):
        later = returns[:, step] = rewards[:, step] + gamma * goes_on[:, step] * later
    return returns
