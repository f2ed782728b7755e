import pytest

from inference.drivers.em import climb


def halve(x):
    return -1 - x, x, x / 2


@pytest.mark.parametrize("max_iter", [0, 3])
def test_the_last_objective_belongs_to_the_estimate(max_iter):
    ticks = []
    run = climb(halve, 8.0, max_iter=max_iter, tol=0.0, on_progress=ticks.append)
    assert list(run.objective) == [-9, -5, -3, -2][: max_iter + 1]
    assert (run.objective[-1], run.stop_reason) == (-1 - run.estimate, "max_iter")
    assert ticks == [1] * max_iter


def test_stops_at_the_first_small_relative_change():
    run = climb(halve, 8.0, max_iter=50, tol=0.3)
    assert (run.estimate, run.stop_reason) == (0.5, "converged")


def test_ctrl_c_returns_the_last_finished_iterate():
    def step(x):
        if x < 2:
            raise KeyboardInterrupt
        return halve(x)

    run = climb(step, 8.0, max_iter=50, tol=0.0)
    assert (run.estimate, list(run.objective), run.stop_reason) == (2, [-9, -5, -3], "interrupted")
