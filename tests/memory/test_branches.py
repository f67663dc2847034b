from hypothesis import given
from hypothesis import strategies as st

from everthread.memory import turns
from everthread.memory.record.items import SELECT_ITEMS
from everthread.memory.record.schema import items

ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["say", "say", "fork", "retry", "delete"]),
        st.integers(0, 9),
        st.integers(0, 9),
    ),
    max_size=25,
)


@given(ACTIONS)
def test_threads_behave_like_independent_lists(memory, actions):
    """However forks, retries and deletions are mixed. Exactly what they hold is searchable."""
    threads, record = memory.threads, memory.record
    for thread in threads.all():
        threads.delete(thread.id)
    threads.create("t")
    expected = {"t": []}
    for step, (action, which, where) in enumerate(actions):
        name = list(expected)[which % len(expected)]
        thread, said = threads.get(name), expected[name]
        place = where % len(said) if said else None
        if action == "say" or place is None:
            said.append(
                turns.open_run(record, thread.id, turns.Opening(turns.from_owner(f"m{step}"))).id
            )
        elif action == "fork":
            threads.fork(name, f"t{step}", said[place])
            expected[f"t{step}"] = said[: place + 1]
        elif action == "retry":
            said[place:] = [
                turns.open_run(
                    record,
                    thread.id,
                    turns.Opening(turns.from_owner(""), retry=turns.Retry(said[place])),
                ).id
            ]
        elif len(expected) > 1:
            threads.delete(thread.id)
            del expected[name]
    assert {name: [each.id for each in threads.history(name, 99)] for name in expected} == expected
    with record.read() as db:
        searchable = {row.id for row in db.execute(SELECT_ITEMS.where(items.c.space.is_not(None)))}
    assert searchable == {each for said in expected.values() for each in said}
