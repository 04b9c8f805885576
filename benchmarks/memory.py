"""This process's memory. It imports nothing, so that every peer's environment can use it."""

from pathlib import Path


def process_bytes(name: str) -> float:
    """``VmRSS`` or the peak, ``VmHWM``. Only Linux tells. getrusage would add the parent's."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return 1024 * int(status.read_text().partition(f"{name}:")[2].split()[0])
