"""Random image augmentation, applied to a whole batch on the batch's device."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_flag, check_number

_WARP_KNOTS = 4


class Augmentation(nn.Module):
    """A module that distorts each image of a batch (n, channels, height, width) at random.

    Each amount is uniform between minus and plus the given one. The edge pixels fill what comes
    into view. It draws from torch's generator, and does nothing after ``eval()``.

    Parameters
    ----------
    rotation : float, default=10
        In degrees.
    shift : float, default=0.08
        As a share of the image's size.
    zoom : float, default=0.1
        The logarithm of the factor, for each axis on its own.
    shear : float, default=0.1
        How far a row of pixels slides, as a share of its distance from the middle one.
    warp : float, default=0
        A smooth bend, as a share of the image's size.
    flip : bool, default=False
        Mirror half of the images, left to right.

    Examples
    --------
    >>> Augmentation(flip=True)(torch.ones(5, 3, 28, 28)).shape
    torch.Size([5, 3, 28, 28])
    """

    def __init__(
        self,
        *,
        rotation: float = 10,
        shift: float = 0.08,
        zoom: float = 0.1,
        shear: float = 0.1,
        warp: float = 0,
        flip: bool = False,
    ) -> None:
        super().__init__()
        check_number("rotation", rotation, 0, 180)
        for name, amount in {"shift": shift, "zoom": zoom, "shear": shear, "warp": warp}.items():
            check_number(name, amount, 0, 1)
        check_flag("flip", flip)
        self.rotation, self.shift, self.zoom = rotation, shift, zoom
        self.shear, self.warp, self.flip = shear, warp, flip

    def forward(self, images: Tensor) -> Tensor:
        """Return the distorted images, of the same shape and type."""
        if images.ndim != 4 or not images.is_floating_point():
            raise InputError(
                f"Augmentation got {images.dtype} of shape {tuple(images.shape)}; "
                "give images as floats of shape (n, channels, height, width)."
            )
        if not self.training:
            return images
        n, _, height, width = images.shape

        def within(amount: float, *shape: int) -> Tensor:
            return amount * (2 * torch.rand(n, *shape, device=images.device) - 1)

        angle, shear = within(math.radians(self.rotation)), within(self.shear)
        cos, sin, zoom = angle.cos(), angle.sin(), within(self.zoom, 1, 2).exp()
        if self.flip:
            zoom[:, 0, 0] *= torch.where(within(1) < 0, -1, 1)
        # The grid runs from −1 to 1 on both axes, so a turn must make up for the image's shape.
        tall = height / width
        entries = [cos, (shear * cos - sin) * tall, sin / tall, shear * sin + cos]
        linear = torch.stack(entries, dim=1).view(n, 2, 2) * zoom
        maps = torch.cat([linear, within(2 * self.shift, 2, 1)], dim=2)
        grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
        if self.warp:
            knots = within(2 * self.warp, 2, _WARP_KNOTS, _WARP_KNOTS)
            bend = functional.interpolate(knots, (height, width), mode="bilinear")
            grid = grid + bend.permute(0, 2, 3, 1)
        padding = "border"
        if images.is_mps:  # It has only zeros before torch 2.13, so the grid stops at the edge.
            edges, padding = 1 - 1 / grid.new_tensor([width, height]), "zeros"
            grid = grid.clamp(-edges, edges)
        return functional.grid_sample(
            images, grid.to(images.dtype), padding_mode=padding, align_corners=False
        )
