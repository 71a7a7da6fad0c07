"""Making a scenario that fails as short as it can be."""

import traceback


def shrink(scenario, simulate):
    """Leave out each step, but the first, without which the same check still fails."""

    def failed_check(scenario):
        error = simulate(scenario)[1]
        return error and traceback.extract_tb(error.__traceback__)[-1][:2]

    check = failed_check(scenario)
    for _ in range(2):
        for index in range(len(scenario.steps) - 1, 0, -1):
            shorter = scenario._replace(steps=scenario.steps[:index] + scenario.steps[index + 1 :])
            scenario = shorter if failed_check(shorter) == check else scenario
    return scenario
