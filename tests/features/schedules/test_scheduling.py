import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from helpers import eventually, files_holding
from scripted import Refuse, Say
from toolkit import call, with_mail

from everthread.config.errors import InputError
from everthread.features.schedules.timing import Timing

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def _quick(configure):
    configure(recall__effort="fast")


def said(agent, thread="main"):
    return [message.text for message in agent.threads.history(thread)]


def test_a_reminder_that_fell_due_while_down_fires_once_with_no_model(model, open_agent):
    with open_agent() as before:
        added = before.schedules.add("Call Vera", at="in 1h")
        before.schedules.timetable.edit(added.id, None, Timing(datetime.now(UTC) - DAY))
    agent = open_agent(background=True)
    (run,) = eventually(agent.schedules.log)
    agent.schedules.run_due()
    (message,) = agent.threads.replies_after(0)
    assert (run.outcome, run.message_id, message.channel) == ("sent", message.id, "owner")
    assert message.text == f"Reminder: Call Vera\n(It was due on {run.due:%a %d %b %Y at %H:%M}.)"
    assert (agent.schedules.all(), list(model.requests)) == ([], [])


def test_many_missed_runs_are_one_and_the_schedule_goes_on(agent):
    first = agent.schedules.add("Stretch", every="1h").next_run
    for _ in range(2):
        agent.schedules.run_due(first + 3 * DAY + timedelta(minutes=5))
    assert len(said(agent)) == 1
    assert agent.schedules.all()[0].next_run == first + 3 * DAY + timedelta(hours=1)


def test_a_crash_between_the_reminder_and_its_log_does_not_repeat_it(agent, monkeypatch):
    due = agent.schedules.add("Stretch", at="in 1h").next_run
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(agent.schedules.timetable, "fired", lambda *_: 1 / 0)
        agent.schedules.run_due(due)
    agent.schedules.run_due(due)
    assert said(agent) == ["Reminder: Stretch"] and len(agent.schedules.log()) == 1


def test_a_job_runs_in_one_of_two_agents_and_reports_to_its_thread(agent, open_agent, model):
    model.will(Say("It will rain.", hold=(go_on := threading.Event())))
    job = agent.schedules.add("Check the weather", every="1d", job=True, thread="garden")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(agent.schedules.run_due, job.next_run)
        eventually(model.asked)
        open_agent().schedules.run_due(job.next_run)
        go_on.set()
        first.result()
    assert said(agent, "garden") == [f"Job #{job.id}: It will rain."]
    assert len(model.asked()) == 1 and [run.outcome for run in agent.schedules.log()] == ["done"]
    assert [each.channel for each in agent.threads.replies_after(0)].count("owner") == 1


def test_a_failed_job_is_reported_and_runs_next_time(agent, model):
    model.will(Refuse(400, "no such model"))
    job = agent.schedules.add("Check", every="1d", job=True)
    agent.schedules.run_due(job.next_run)
    agent.schedules.run_due(job.next_run + DAY)
    assert "no such model" in said(agent)[0]
    assert [run.outcome for run in agent.schedules.log()] == ["done", "failed"]


@pytest.mark.parametrize(("grants", "schedules_after"), [([], 0), (["schedule_add"], 1)])
def test_a_job_has_only_the_rights_it_was_given(agent, model, grants, schedules_after):
    model.will(Say(calls=[("schedule_add", {"text": "More", "every": "1w"})]))
    job = agent.schedules.add("Plan", at="in 1h", job=True, grants=grants)
    agent.schedules.run_due(job.next_run)
    assert len(agent.schedules.all()) == schedules_after


def test_a_job_asks_once_and_reports_when_it_goes_on_after_a_restart(agent, open_agent, model):
    with_mail(agent)
    model.will(call("send_mail", to="bo"), "Bo has it.")
    job = agent.schedules.add("Mail Bo", every="1h", job=True, thread="garden")
    for later in (0, 1):
        agent.schedules.run_due(job.next_run + later * DAY)
    (asked,) = agent.approvals.pending()
    assert (asked.thread, asked.channel) == ("garden", "owner")
    assert asked.reason.endswith("A job asks for it, not you.")
    skipped, first = agent.schedules.log()
    assert (skipped.outcome, first.outcome) == ("skipped", "asked")
    assert agent.threads.message(first.message_id).thread == "garden"
    agent.close()
    sent = with_mail(again := open_agent())
    again.approvals.answer(asked.id)
    assert sent == [("bo", "")]
    assert said(again, "garden") == [
        f"Job #{job.id}: I need your approval to run `send_mail`.",
        f"Job #{job.id}: Bo has it.",
    ]


def test_a_job_that_fails_after_its_approval_says_so(agent, model):
    with_mail(agent)
    model.will(call("send_mail", to="bo"), Refuse(400, "no such model"))
    agent.schedules.run_due(agent.schedules.add("Mail Bo", at="in 1h", job=True).next_run)
    list(agent.approvals.stream(agent.approvals.pending()[0].id, "once"))
    assert ["no such model" in each for each in said(agent)] == [False, True]


def test_what_a_jobs_task_asks_says_and_schedules_reaches_the_owner(agent, model):
    model.will(call("task_start", task="Dig"), "Begun.")
    agent.schedules.run_due(agent.schedules.add("Start", at="in 1h", job=True).next_run)
    model.will(call("schedule_add", text="Water it", every="1d"))
    agent.work()
    (asked,) = agent.approvals.pending()
    agent.approvals.answer(asked.id)
    last = agent.threads.history("main")[-1]
    assert (asked.channel, last.channel) == ("owner", "owner")
    assert (last.text, agent.schedules.all()[0].thread) == (f"Task {asked.run_id}: Noted.", "main")


def test_remind_me_at_9_is_9_in_the_owners_zone(model, open_agent, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Asia/Tokyo")
    agent = open_agent()
    model.will(Say(calls=[("schedule_add", {"text": "Pills", "cron": "0 9 * * *"})]))
    agent.ask("Remind me at 9 every day")
    (schedule,) = agent.schedules.all()
    assert (schedule.next_run.astimezone(UTC).hour, schedule.grants) == (0, [])
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "UTC")
    moved = open_agent(background=True)
    eventually(lambda: moved.schedules.all()[0].next_run.hour == 9)


def test_the_model_is_told_of_a_time_that_has_passed_and_can_delete(agent, model):
    kept = agent.schedules.add("Old", every="1d")
    calls = [
        ("schedule_add", {"text": "Late", "at": "2020-01-01T09:00"}),
        ("schedule_manage", {"action": "delete", "id": f"#{kept.id}"}),
    ]
    model.will(Say(calls=calls))
    agent.ask("Change it")
    assert "09:00 has passed" in model.prompt and agent.schedules.all() == []


def test_a_schedule_ends_with_the_message_that_asked_for_it(agent, model, home):
    def ask(text):
        model.will(Say(calls=[("schedule_add", {"text": text, "every": "1d"})]))
        return agent.ask("Remind me about the plant")

    ask("Feed the cat")
    agent.retry("Never mind", confirmed=True)
    assert agent.schedules.all() == []
    asked = ask("Feed zqfern")
    agent.schedules.run_due(datetime.now(UTC) + 2 * DAY)
    agent.forget(agent.preview_forgetting(asked.message_id))
    assert agent.schedules.all() == [] and files_holding(home, "zqfern") == []


def test_a_clone_does_not_fire_its_originals_reminders(agent, open_agent):
    agent.schedules.add("Stretch", every="1h")
    agent.fork("twin", "everything")
    assert open_agent(agent="twin").schedules.all() == [] and len(agent.schedules.all()) == 1


@pytest.mark.parametrize("text", [" ", "x" * 4001])
def test_a_text_of_the_wrong_size_is_refused(agent, text):
    with pytest.raises(InputError, match="1 to 4,000"):
        agent.schedules.add(text, every="1h")


def test_the_jobs_command_adds_lists_pauses_runs_and_deletes(cli):
    later = cli("jobs", "add", "Dentist", "--at", "2100-03-01T09:00", "--json").json["id"]
    refused = cli("jobs", "add", "Bins", "--at", "2020-03-01T09:00")
    assert refused.code == 1 and "has passed" in refused.err
    cli("jobs", "add", "Bins", "--at", "in 0s")
    bins, dentist = cli("jobs", "list", "--json").json
    assert (dentist["text"], dentist["kind"], dentist["error"]) == ("Dentist", "reminder", None)
    assert "paused" in cli("jobs", "pause", bins["id"]).out
    assert cli("jobs", "run").code == 0 and cli("jobs", "log", "--json").json == []
    cli("jobs", "resume", bins["id"])
    cli("jobs", "run")
    assert "Bins" in cli("jobs", "log").out and "Dentist" in cli("jobs").out
    cli("jobs", "delete", later)
    assert cli("jobs", "delete", later).err == f"No reminder or job has the id {later}.\n"
    assert cli("jobs", "add", "When?").code == 1


def test_a_schedule_is_edited_under_its_id_and_a_deleted_one_comes_back(agent):
    schedules = agent.schedules
    first = schedules.add("Call Vera", at="in 1h")
    edited = schedules.edit(first.id, "Call Omar", every="every monday")
    assert (edited.id, edited.text, f"{edited.next_run:%a %H}") == (first.id, "Call Omar", "Mon 09")
    with pytest.raises(InputError, match="has passed"):
        schedules.edit(first.id, "Lost", at="2020-01-01")
    schedules.delete(first.id)
    assert schedules.restore(first.id) == edited
    schedules.run_due(edited.next_run)
    assert said(agent) == ["Reminder: Call Omar"]
    agent.forget(agent.preview_forgetting(first.id))
    with pytest.raises(InputError, match="No reminder"):
        schedules.restore(first.id)
