from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from everthread.record import old_branches, turns
from everthread.record.items import SELECT_ITEMS
from everthread.record.schema import items
from everthread.record.schema import old_branches as kept

KEPT = select(kept.c.id).order_by(kept.c.id)

ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["say", "say", "fork", "retry", "retry", "restore", "restore", "delete"]),
        st.integers(0, 9),
        st.integers(0, 9),
    ),
    min_size=12,
    max_size=25,
)


@settings(max_examples=30)
@given(ACTIONS)
def test_threads_behave_like_independent_lists(memory, actions):
    """However forks, retries, restores and deletions mix. Just what they hold is searchable."""
    threads, record = memory.threads, memory.record
    for thread in threads.all():
        threads.delete(thread.id)
    threads.create("t")
    expected, old, erased = {"t": []}, {"t": []}, set()
    for step, (action, which, where) in enumerate(actions):
        name = list(expected)[which % len(expected)]
        thread, said = threads.get(name), expected[name]
        place = where % len(said) if said else None
        if action == "say" or place is None or (action == "fork" and said[place] in erased):
            said.append(
                turns.open_run(record, thread.id, turns.Opening(turns.from_owner(f"m{step}"))).id
            )
        elif action == "fork":
            threads.fork(name, f"t{step}", said[place])
            expected[f"t{step}"] = said[: place + 1]
            old[f"t{step}"] = []
        elif action == "restore":
            with record.write() as db:
                ids = db.scalars(KEPT.where(kept.c.thread_id == thread.id)).all()
                assert len(ids) == len(old[name])
                if ids:
                    left, _ = old_branches.restore(db, ids[where % len(ids)])
                    expected[name] = old[name].pop(where % len(ids))
                    old[name] += [said] if left else []
        elif action == "retry" and said[place] not in erased:
            old[name].append([*said])
            said[place:] = [
                turns.open_run(
                    record,
                    thread.id,
                    turns.Opening(turns.from_owner(""), retry=turns.Retry(said[place])),
                ).id
            ]
        elif action == "delete" and len(expected) > 1:
            erased.update(threads.delete(thread.id))
            del expected[name]
    expected = {name: [key for key in said if key not in erased] for name, said in expected.items()}
    assert {name: [each.id for each in threads.history(name, 99)] for name in expected} == expected
    with record.read() as db:
        searchable = {row.id for row in db.execute(SELECT_ITEMS.where(items.c.space.is_not(None)))}
    assert searchable == {each for said in expected.values() for each in said}
