def test_a_forked_agents_reminder_reaches_the_owner_after_a_restart(
    start_bot, telegram, open_agent
):
    with open_agent() as first:
        first.fork("work")
    with open_agent(agent="work") as fork:
        fork.schedules.add("Call Vera", at="in 1s")
    start_bot(background=True)
    telegram.shown("Reminder: Call Vera")
