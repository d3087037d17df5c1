"""A Celery worker for Dagster's steps, which also notices when another is lost.

Celery alone would leave a lost worker's step running for ever. So each worker renews a short lease
on the step in hand, and fails any step whose lease has run out.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from celery import signals
from celery.exceptions import WorkerLostError
from dagster_celery.config import DEFAULT_CONFIG
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task
from redis import Redis, RedisError

_STARTED, _LEASE = "aq:started", "aq:lease:"


class _Leases:
    def __init__(self, app: Any, url: str, seconds: int) -> None:
        self.app, self.seconds = app, seconds
        self.redis: Any = Redis.from_url(url, decode_responses=True)
        self.own: set[str] = set()

    def take(self, task_id: str, **_: object) -> None:
        self.own.add(task_id)
        self.redis.set(_LEASE + task_id, 1, ex=self.seconds)
        self.redis.sadd(_STARTED, task_id)

    def give_back(self, task_id: str, **_: object) -> None:
        self.redis.srem(_STARTED, task_id)
        self.own.discard(task_id)

    def watch(self) -> None:
        while True:
            with suppress(RedisError):
                for task_id in list(self.own):
                    self.redis.set(_LEASE + task_id, 1, ex=self.seconds)
                for task_id in self.redis.smembers(_STARTED):
                    if not self.redis.exists(_LEASE + task_id) and self.redis.srem(
                        _STARTED, task_id
                    ):
                        self.app.backend.mark_as_failure(task_id, WorkerLostError("it went silent"))
            time.sleep(self.seconds / 6)


def work(url: str, queues: Sequence[str], name: str, lost_after_seconds: int) -> None:
    app = make_app({"broker": url, "backend": url, "config_source": DEFAULT_CONFIG})
    # One step at a time, and none reserved, since a step fills the machine's cores.
    app.conf.worker_disable_prefetch = True
    create_task(app)
    leases = _Leases(app, url, lost_after_seconds)
    signals.task_prerun.connect(leases.take, weak=False)
    signals.task_postrun.connect(leases.give_back, weak=False)
    threading.Thread(target=leases.watch, daemon=True).start()
    # A thread, because the children of Celery's own pool may not start the steps' processes.
    options = ["--pool", "threads", "--concurrency", "1", "--loglevel", "INFO", "--without-mingle"]
    app.worker_main(["worker", *options, "--queues", ",".join(queues), "--hostname", name])
