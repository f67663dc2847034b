import threading
from concurrent.futures import ThreadPoolExecutor


def test_turns_at_once_each_plan_their_recall_once(model, open_agent, monkeypatch):
    agent = open_agent(recall__effort="fast", recall__arms=["keyword", "temporal"])
    search, planned, together = agent.memory.search, [], threading.Barrier(4, timeout=60)
    plan = search.plan

    def counted(text, *rest):
        planned.append(text)
        if len(planned) <= 4:
            together.wait()
        return plan(text, *rest)

    monkeypatch.setattr(search, "plan", counted)
    questions = [f"Where is zebra{number}?" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(agent.ask, questions, "abcd"))

    assert sorted(planned) == questions
    steps = agent.inspection.checkpoints(replies[0].message_id)
    assert any("rankings" in step.state for step in steps) and "zebra" not in str(steps)
