"""What the device at hand is fast at."""

import ctypes
import platform

import torch

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether there are bfloat16 instructions. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN can be told to leave instructions unused that the processor has.
    has_instructions = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return has_instructions and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def fastest_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32


def has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    on_x86 = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
    return on_x86 and (dtype == torch.float32 or (dtype == torch.bfloat16 and has_fast_bfloat16(device)))


def keep_freed_memory(limit: int) -> None:
    """Lets the process keep `limit` bytes that it has freed.

    glibc would hand each large tensor back to the system, and the next step would spend a fifth of its time faulting
    the pages in again.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting in (M_MMAP_THRESHOLD, M_TRIM_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, limit)
