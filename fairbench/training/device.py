"""Where tensors live. Importing this loads no torch."""

import re
import warnings
from typing import TYPE_CHECKING

from fairbench.errors import InputError, first_line
from fairbench.progress import log

if TYPE_CHECKING:
    import torch


def check_device_name(name: str) -> str:
    plain = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", plain):
        raise InputError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    return plain


def find_device(name: str) -> "torch.device":
    """The device that `--device` names."""
    import torch

    name = check_device_name(name)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    gpu = torch.device("cuda" if name == "auto" else name)
    if (gpu.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch finds no such CUDA GPU here. Use --device cpu.")
    try:
        # A GPU counts as available even where this build of PyTorch has no code for it. Only a computation tells.
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=gpu).add(1).item()
    except Exception as error:
        fault = (
            f"PyTorch {torch.__version__} cannot compute on this GPU, which may be too old for it ({first_line(error)})"
        )
        if name != "auto":
            raise InputError(
                f"--device {name}: {fault}. Install a build that supports it, or use --device cpu."
            ) from error
        log.warning(f"{fault}. Using the CPU.")
        return torch.device("cpu")
    return gpu
