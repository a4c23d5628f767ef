from linbench.bench.analysis import conclusions
from linbench.bench.analysis.doubts import doubts
from linbench.bench.run.plan import make_plan
from linbench.bench.run.schedule import Schedule, cost
from linbench.bench.run.settings import resolve
from linbench.bench.sessions.record import Device, Machine, Process

MACHINE = Machine("Linux", 2, {"cpu": Device("chip")})
SECONDS = {"numpy": 0.3, "sklearn": 0.32, "numpy-lstsq": 0.9}


def passes(slowdown=1.0, **given):
    """Who is in each pass, and when the last ends, where calls take just their SECONDS."""
    given |= {"backends": list(SECONDS), "sizes": "50x2", "modes": "converge"}
    plan = make_plan(resolve(given))
    schedule, now, found = Schedule(plan.settings, plan.jobs, doubts), 0.0, []
    while due := schedule.next(now):
        for job in due.jobs:
            process = Process(len(found), ((slowdown * SECONDS[job.cell.backend],),) * 3)
            job.cell = conclusions.timed(job.cell, [*job.cell.processes, process], MACHINE)
        found.append({job.cell.backend for job in due.jobs})
        now += cost(due.jobs)
    return found, now, doubts([job.cell for job in plan.jobs])


def test_by_default_further_passes_go_to_the_pair_in_doubt_until_it_is_told():
    found, _, left = passes()
    assert found[:2] == [set(SECONDS)] * 2 and not left
    assert 2 < len(found) < 10 and all(one == {"numpy", "sklearn"} for one in found[2:])


def test_a_count_of_processes_is_kept_to_exactly():
    assert passes(processes=3)[0] == [set(SECONDS)] * 3


def test_no_pass_is_begun_that_a_budget_cannot_hold():
    found, ended, left = passes(slowdown=10, budget=90)
    assert len(found) == 3 and ended < 90 and left


def test_a_tight_budget_starts_with_those_that_need_no_compiler_and_then_pairs_the_rest():
    given = {"backends": "numba,numpy", "sizes": "50x2", "modes": "converge", "budget": 10}
    plan = make_plan(resolve(given))
    schedule = Schedule(plan.settings, plan.jobs, doubts)
    (job,) = schedule.next(0).jobs
    assert job.cell.backend == "numpy"
    job.cell = conclusions.timed(job.cell, [Process(0, ((0.1,),))], MACHINE)
    assert [job.cell.backend for job in schedule.next(1).jobs] == ["numba", "numpy"]
