"""Computing a run's answers on Ray Data. The driver alone reads and writes files, so nodes need no shared disk."""

import logging
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stancekit.corpus.jobs import Answer, Labeller
from stancekit.corpus.run import Batch
from stancekit.errors import StancekitError, require_extra

_CORES_PER_WORKER = 2
# Each wave starts its workers anew and holds its rows in the driver's memory, about 0.5 MB a chunk.
_CHUNKS_PER_WORKER = 200
_MOST_CHUNKS = 8000


class _Worker:
    """Loads the methods on a node once. Batches travel pickled, because Ray Data's columns are flat."""

    def __init__(self, labellers: bytes, fingerprints: list[str], cores: int) -> None:
        os.environ["STANCEKIT_THREADS"] = str(cores)
        self._labellers = [Labeller(detector) for detector in pickle.loads(labellers)]
        self._fingerprints = fingerprints

    def __call__(self, rows: dict[str, Any]) -> dict[str, Any]:
        if [labeller.fingerprint for labeller in self._labellers] != self._fingerprints:
            raise StancekitError("A node has another model or stancekit version than the driver. Install the same.")
        batches = map(pickle.loads, rows["batch"])
        answers = [pickle.dumps((number, self._labellers[who].answer(asked))) for number, who, asked in batches]
        return {"answers": [answer.hex() for answer in answers]}


class RayExecutor:
    """Spreads batches over a pool of actors: one for each GPU if there are any, or else for each two cores."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 1)), int(resources.get("GPU", 0))
        self._cores = min(cores, _CORES_PER_WORKER)
        self._workers, self._gpus = gpus or max(1, cores // self._cores), min(gpus, 1)
        self.wave = min(_MOST_CHUNKS, _CHUNKS_PER_WORKER * self._workers)

    def map(self, labellers: Sequence[Labeller], batches: Sequence[Batch]) -> Iterator[tuple[int, list[Answer]]]:
        """Yield each batch's number and answers as they come. Ray restarts a worker that dies, and asks it again."""
        ray = self._ray
        items = [{"batch": pickle.dumps((number, *batch))} for number, batch in enumerate(batches)]
        detectors = ray.cloudpickle.dumps([labeller.detector for labeller in labellers])
        answers = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Worker,
            fn_constructor_args=(detectors, [labeller.fingerprint for labeller in labellers], self._cores),
            compute=ray.data.ActorPoolStrategy(size=min(self._workers, len(items))),
            batch_size=1,
            num_cpus=0 if self._gpus else self._cores,
            num_gpus=self._gpus,
        )
        try:
            for rows in answers.iter_batches(batch_size=None, prefetch_batches=0):
                yield from (pickle.loads(bytes.fromhex(answer)) for answer in rows["answers"])
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise StancekitError(f"Ray stopped: {cause} The same command carries on from here.") from error


@contextmanager
def ray_executor(address: str) -> Iterator[RayExecutor]:
    """Join the cluster at `address`, or for `local` start one on loopback that ends with the run."""
    require_extra("ray", "--ray", "ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On every system, this keeps Ray on 127.0.0.1.
    import ray
    import ray.data

    ours = not ray.is_initialized()
    if ours:
        alone: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **alone)
        except (ConnectionError, ValueError) as error:
            raise StancekitError(f"Could not join Ray at {address}. Check `ray status` and the address.") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        yield RayExecutor(ray)
    finally:
        if ours:
            ray.shutdown()
