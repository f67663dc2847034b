from helpers import eventually


def test_the_owner_is_told_of_the_budget_and_can_allow_more(start_bot, telegram, model):
    agent = start_bot(budget__tokens_per_day=4_000).agent
    model.will("It will rain.")
    agent.schedules.run_due(agent.schedules.add("Check", at="in 1h", job=True).next_run)
    telegram.shown("is used up for today")
    telegram.press(telegram.shown("Allow more unattended work today?"), "Accept")
    eventually(lambda: agent.background.budget().allowed.tokens == 8_000)
