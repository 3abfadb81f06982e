"""The replica as a deployment of Ray Serve, with its metrics."""

from ray import serve
from ray.serve import metrics

from revenant.serve._protocol import Code
from revenant.serve._replica import Replica
from revenant.serve._settings import Settings

# A replica is not told that it is being drained, and its connections may last for days. Their streams resume elsewhere.
DRAIN_SECONDS = 2
# Ray counts a connection as a request. Streams have a limit of their own.
MOST_CONNECTIONS = 10_000


class RayMetrics:
    def __init__(self) -> None:
        self._streams = metrics.Gauge("revenant_streams", "The streams that are open.")
        self._batches = metrics.Histogram(
            "revenant_batch_size", "The streams in each step.", boundaries=[2**power for power in range(11)]
        )
        self._steps = metrics.Histogram(
            "revenant_step_seconds", "The time of each step.", boundaries=[25e-6 * 2**power for power in range(14)]
        )
        self._refusals = metrics.Counter("revenant_refusals", "What has been refused.", tag_keys=("code",))

    def streams(self, count: int) -> None:
        self._streams.set(count)

    def step(self, batch: int, seconds: float) -> None:
        self._batches.observe(batch)
        self._steps.observe(seconds)

    def refusal(self, code: Code) -> None:
        self._refusals.inc(tags={"code": code.name})


@serve.deployment(name="Streams", max_ongoing_requests=MOST_CONNECTIONS, graceful_shutdown_timeout_s=DRAIN_SECONDS)
@serve.ingress()
class Deployment:
    def __init__(self, model_file: bytes, settings: Settings, token_digest: bytes | None) -> None:
        name = serve.get_replica_context().replica_tag
        self._replica = Replica(model_file, settings, token_digest, RayMetrics(), name)

    def __serve_build_asgi_app__(self) -> Replica:
        return self._replica
