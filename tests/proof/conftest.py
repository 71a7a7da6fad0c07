from tests.accounting.conftest import app  # noqa: F401


def states(job, period, **options):
    report = job.coverage(period, **options)
    assert sum(report.counts.values()) == len(list(report.keys()))
    return {key: state for state in report.counts for key in report.keys(state)}
