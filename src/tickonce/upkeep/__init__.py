"""The jobs that every worker declares for itself."""

from tickonce.registry.definitions import Definition
from tickonce.upkeep.cleanup import cleanup_job
from tickonce.upkeep.early_warning import EarlyWarning
from tickonce.upkeep.problems import has_problem_hooks, problems_job
from tickonce.worker.worker import Worker


def built_in_jobs(worker: Worker) -> list[Definition]:
    """Return the jobs that a starting worker needs, and have its polls hasten those that watch problems."""
    worker.after_poll = EarlyWarning(worker).look
    jobs = [cleanup_job(worker.namespace, worker.settings)]
    return [*jobs, problems_job(worker)] if has_problem_hooks(worker.registry) else jobs
