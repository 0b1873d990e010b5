"""A simulated clock and scheduler, on which a seed determines how invocations interleave, stall and crash."""

import heapq
import threading
from collections import Counter
from itertools import count

from fusion_runtime.contract.manifest import FUNCTION_TIMEOUT_SECONDS

START_TIME = 1_800_000_000.0  # 2027-01-15 08:00 UTC


class SimulatedCrash(BaseException):
    """The termination of an invocation's process."""


class Timeline:
    """A deterministic scheduler: each invocation has a thread, and only one thread runs at a time.

    `fault_rates` maps a fault's name to its probability, and `fault_counts` counts the injected faults.
    """

    def __init__(self, random):
        self.random, self.fault_rates, self.fault_counts = random, {}, Counter()
        self.time, self.active_invocation_count = START_TIME, 0
        self._queue, self._sequence, self._deadline = [], count(), None
        self._scheduler_lock, self._error = _create_acquired_lock(), None

    def should_inject(self, fault):
        if is_injected := fault in self.fault_rates and self.random.random() < self.fault_rates[fault]:
            self.fault_counts[fault] += 1
        return is_injected

    def call_later(self, delay_seconds, callback):
        heapq.heappush(self._queue, (self.time + delay_seconds, next(self._sequence), callback))

    def run_for(self, seconds):
        end_time = self.time + seconds
        self.call_later(seconds, lambda: None)
        while self._queue and self._queue[0][0] <= end_time:
            self.time, _, callback = heapq.heappop(self._queue)
            callback()
            if error := self._error:
                self._error = None
                raise error

    def invoke(self, handler, on_finish=lambda has_succeeded: None):
        def run_handler():
            has_succeeded = False
            try:
                has_succeeded = handler()
            except SimulatedCrash:
                pass
            except BaseException as error:
                self._error = error
            self.active_invocation_count -= 1
            on_finish(has_succeeded)
            self._scheduler_lock.release()

        self.active_invocation_count += 1
        self._switch_to(threading.Thread(target=run_handler, daemon=True).start, self.time + FUNCTION_TIMEOUT_SECONDS)

    def now(self):
        return self.time

    def sleep(self, seconds):
        if (deadline := self._deadline) is None:
            self.run_for(seconds)
            return
        wake_time = min(self.time + seconds, deadline)
        if self._queue and self._queue[0][0] <= wake_time:
            wake_lock = _create_acquired_lock()
            self.call_later(wake_time - self.time, lambda: self._switch_to(wake_lock.release, deadline))
            self._scheduler_lock.release()
            wake_lock.acquire()
        else:
            self.time = wake_time
        if wake_time >= deadline:
            raise SimulatedCrash

    def simulate_latency(self):
        """Advance the clock by a one-way latency, in which the caller may stall or crash. A test's calls have none."""
        if self._deadline is None:
            return
        if self.should_inject("crash"):
            raise SimulatedCrash
        self.sleep(self.random.uniform(1, 400) if self.should_inject("stall") else self.random.uniform(0.005, 0.03))

    def simulate_call(self, operation, error):
        """Run `operation` as a remote call. Raise `error` if the request fails or the response is lost."""
        self.simulate_latency()
        if self._deadline and self.should_inject("5xx"):
            raise error
        response = operation()
        self.simulate_latency()
        if self._deadline and self.should_inject("response lost"):
            raise error
        return response

    def _switch_to(self, resume_thread, deadline):
        self._deadline = deadline
        resume_thread()
        self._scheduler_lock.acquire()
        self._deadline = None


def _create_acquired_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock
