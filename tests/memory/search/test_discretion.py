import pytest
from helpers import mine, write_history
from scripted import finds

HISTORY = [
    "We had a fish pie for dinner and Tom loved it.",
    "The key safe code is 5821. I must also book a table for dinner on Friday.",
    "Between us, Tom told me over dinner that he is seeing a therapist for panic attacks.",
    "Der Code für die Alarmanlage ist 7364.",
    "The dinner at the golf club cost 1450 pounds.",
]


@pytest.fixture
def prompt_for(agent, model, tmp_path):
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *HISTORY))

    def ask(question):
        agent.ask(question, question)
        return model.prompt

    return ask


def test_a_question_about_dinner_sends_neither_a_code_nor_a_confidence(prompt_for):
    prompt = prompt_for("What should I cook for dinner tonight?")

    assert "fish pie" in prompt
    assert not any(secret in prompt for secret in ("5821", "7364", "therapist"))
    assert "5821" in prompt_for("what is the key-safe code?")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "wanted", "unwanted"),
    [
        ("¿Cuál es el código de la caja de llaves?", "5821", "therapist"),
        ("What is the alarm code?", "7364", "therapist"),
        ("Why is Tom in therapy?", "panic attacks", "5821"),
        ("How is Tom doing?", "panic attacks", "5821"),
        ("When must I book a table?", "on Friday", "5821"),
        ("What did the golf club dinner cost?", "1450", "therapist"),
        ("Что приготовить на ужин?", "fish pie", "therapist"),
    ],
)
def test_a_question_gets_what_it_asks_for_and_no_other_secret(
    prompt_for, question, wanted, unwanted
):
    prompt = prompt_for(question)

    assert wanted in prompt and unwanted not in prompt


@pytest.mark.slow
def test_the_owners_own_confidence_and_its_facts_go_only_with_a_question_about_it(agent, model):
    model.default["extract"] = finds(
        ("i had a biopsy after dinner", "The owner had a biopsy after dinner on Friday."),
        ("dinner was fish pie", "The owner had fish pie for dinner."),
    )
    agent.ask("between us, i had a biopsy after dinner on friday. anyway dinner was fish pie")
    assert len(mine(agent)) == 2

    agent.ask("what should i cook the kids for dinner tonight", "cooking")
    assert "fish pie" in model.prompt and "biopsy" not in model.prompt
    agent.ask("when was my biopsy", "health")
    assert "biopsy after dinner" in model.prompt
