"""Which device and number format make networks fastest on this machine."""

import ctypes
import os
import platform
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from streetnet_platform.common.compute import on_worker

GPU_READERS = 12
_claimed: list[FileLock] = []


def best_device() -> torch.device:
    if not (device := torch.accelerator.current_accelerator(check_available=True)):
        return torch.device("cpu")
    shares_host = on_worker() and (cards := torch.accelerator.device_count()) > 1
    return torch.device(device.type, own_card(cards)) if shares_host else device


@cache
def own_card(count: int) -> int:
    """The first that no other worker on this host has claimed, for as long as the process lives."""
    for number in range(count):
        lock = FileLock(
            Path(tempfile.gettempdir(), f"streetnet-card-{number}.lock"), thread_local=False
        )
        try:
            lock.acquire(timeout=0)
        except Timeout, PermissionError:
            continue
        _claimed.append(lock)
        return number
    return os.getpid() % count


@cache
def keep_freed_memory() -> None:
    """glibc gives large buffers back to the kernel, and mapping them anew is a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)


def readers_for(device: torch.device) -> int:
    """How many threads must decode pictures to keep the device fed."""
    return 1 if device.type == "cpu" else min(os.cpu_count() or 1, GPU_READERS)


def one_per_core[T](work: Callable[[T], torch.Tensor], items: Sequence[T]) -> list[torch.Tensor]:
    """Cores that each take an item of their own never wait for one another."""
    if min(cores := torch.get_num_threads(), len(items)) < 2:
        return list(map(work, items))
    try:
        with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, items))
    finally:
        torch.set_num_threads(cores)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_it else torch.float16
    features = torch.cpu.get_capabilities()
    has_it = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    held_back = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() == "AVX2"
    return torch.bfloat16 if device.type == "cpu" and has_it and not held_back else torch.float32
