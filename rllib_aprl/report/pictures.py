"""Figures and films as addresses that hold their own bytes, so that a page needs no other file."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class PageFigure:
    """One figure, drawn twice: shrinking the wide one to a phone would leave its text tiny."""

    wide: str
    narrow: str


def first_picture(draw: Callable[..., Figures], *arguments: Any) -> PageFigure:
    def address(size: str) -> str:
        picture = io.BytesIO()
        with style.styled(size):
            next(draw(*arguments))[1].savefig(picture, format="png")
        return data_address(picture.getvalue(), "image/png")

    return PageFigure(address("page"), address(style.PHONE))
