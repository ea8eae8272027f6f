"""Replays a step as a CUDA graph, where it can be captured."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_log = logging.getLogger(__name__)


class Replayed:
    """Each call takes exactly one step: the first two eagerly, and later ones by replay.

    The first lets libraries set themselves up. The second finds out whether the step waits for
    the host, which is safer than learning it from a broken capture. A step must change nothing
    before the point where it might wait.
    """

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self._step, self._device = step, device
        self._stream = torch.cuda.Stream(device)
        self._next: Callable[[], None] = self._warm_up
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        with torch.cuda.device(self._device):
            self._next()

    def _warm_up(self) -> None:
        with self._on_side_stream():
            self._step()
        self._next = self._capture

    def _capture(self) -> None:
        self._next = self._step
        try:
            with self._on_side_stream(), _waiting_forbidden():
                self._step()
        except RuntimeError as error:
            _log.info("running eagerly, as the step waits for the host: %s", error)
            self._step()  # Any error but the one that we asked for comes again here.
            return
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        try:
            with self._on_side_stream():
                # Thread-local, so that a data loader's threads cannot break the capture.
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self._step()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            _log.info("running eagerly, as the step cannot be captured: %s", error)
        else:
            self.graph, self._next = graph, graph.replay

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        callers = torch.cuda.current_stream()
        self._stream.wait_stream(callers)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            callers.wait_stream(self._stream)


@contextmanager
def _waiting_forbidden() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
