"""Computing a run's answers on Ray Data. The driver alone reads and writes files, so nodes need no shared disk."""

import logging
import os
import pickle
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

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
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # Its core prints notes on Ray Data's internals.
    import ray
    import ray.data
    from ray._private import ray_constants

    ours = not ray.is_initialized()
    if ours:
        alone: dict[str, Any] = {}
        if address == "local":
            # Ray swaps a loopback address for the machine's own unless clusters are off, here and in its children.
            os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
            ray_constants.ENABLE_RAY_CLUSTER = False
            alone = {"include_dashboard": False}
        try:
            if (place := urlsplit(address if "://" in address else f"//{address}")).port:
                # Ray itself would keep trying a wrong address for many minutes.
                socket.create_connection((place.hostname, place.port), timeout=10).close()
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **alone)
        except (OSError, ValueError) as error:
            raise StancekitError(
                f"Could not join Ray at {address}. Give the address that `ray start` printed."
            ) from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        yield RayExecutor(ray)
    finally:
        if ours:
            ray.shutdown()
