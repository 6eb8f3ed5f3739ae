"""`tf.train.CheckpointManager`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from tensorlet.files import paths
from tensorlet.formats import bundle, checkpoints
from tensorlet.saving.checkpoints.checkpoint import Checkpoint
from tensorlet.saving.options import CheckpointOptions


class CheckpointManager:
    """Numbers the checkpoints in a folder and deletes old ones. It carries on where an earlier one stopped."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: paths.PathLike,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`step_counter` should be passed if `checkpoint_interval` is not None.")
        self.checkpoint, self.directory = checkpoint, paths.as_text(directory)
        self.checkpoint_interval = checkpoint_interval
        self._prefix = paths.join(self.directory, checkpoint_name)
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._step_counter, self._last_step, self._init_fn = step_counter, last_checkpoint_step, init_fn
        now = time.time()
        recovered = checkpoints.read_state(self.directory)
        #: The prefix of the newest checkpoint, or None.
        self.latest_checkpoint: str | None = recovered and recovered.model_checkpoint_path
        self._last_preserved = min(recovered.last_preserved_timestamp, now) if recovered else now - 1.0
        #: When each checkpoint that may yet be deleted was written, oldest first.
        self._written: dict[str, float] = {}
        if recovered:
            for path, written in zip(
                recovered.all_model_checkpoint_paths, recovered.all_model_checkpoint_timestamps
            ):
                if self._is_ours(path) and min(written, now) > self._last_preserved:
                    self._written[path] = min(written, now)

    def _is_ours(self, path: str) -> bool:
        """The state file of a copied folder may name the original's checkpoints, which must be left alone."""
        folder = os.path.abspath(self.directory)
        return os.path.commonpath([os.path.abspath(path), folder]) == folder

    @property
    def checkpoints(self) -> list[str]:
        """The managed checkpoints, oldest first. Those kept for good by the hour are left out."""
        return list(self._written)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Writes a checkpoint and gives its prefix, or gives None if the interval has not passed."""
        step = None if self.checkpoint_interval is None else int(self._step_counter)
        if step is not None and self._last_step is not None:
            due = self._last_step + (self.checkpoint_interval or 0)
            if step == self._last_step or (check_interval and step < due):
                return None
        path = self.checkpoint._write_numbered(self._prefix, checkpoint_number, options)
        written = {old: when for old, when in self._written.items() if old != path} | {path: time.time()}
        last_preserved, doomed = self._last_preserved, []
        for old in list(written)[: -self._max_to_keep] if self._max_to_keep else ():
            when = written.pop(old)
            if self._hours and when - last_preserved >= self._hours * 3600:
                last_preserved = when
            else:
                doomed.append(old)
        # The state file goes first, so that it never names a checkpoint that is gone.
        checkpoints.write_state(
            self.directory,
            path,
            list(written),
            timestamps=list(written.values()),
            last_preserved_timestamp=last_preserved,
        )
        self.latest_checkpoint, self._written = path, written
        self._last_preserved, self._last_step = last_preserved, step
        for old in doomed:
            bundle.remove_bundle(old)
        return path

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and gives its prefix. If there is none, calls `init_fn`."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            if self.checkpoint_interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Waits for nothing, since every save is finished when it returns."""
