import json


def test_a_sentence_must_cite_a_fact_but_need_share_no_word_with_it(model, open_agent):
    agent = open_agent(recall__effort="fast")
    sentences = [{"text": "Живёт в Риме.", "facts": [1]}, {"text": "Хирург.", "facts": [9]}]
    model.default["portrait"] = json.dumps({"sentences": sentences})
    for text in ("lives in Rome", "is a vet"):
        agent.memory.remember(f"My sister Anna {text}.")
    agent.work()
    portrait = agent.memory.why(f"e{agent.memory.entities.find('Anna')[0].id}").memory.text
    assert ("Живёт в Риме." in portrait, "Хирург" in portrait) == (True, False)


def test_a_model_that_finds_nothing_to_say_is_believed_and_not_asked_again(model, open_agent):
    agent = open_agent(recall__effort="fast")
    model.default["portrait"] = json.dumps({"sentences": []})
    for text in ("lives in Rome", "is a vet"):
        agent.memory.remember(f"My sister Anna {text}.")
    agent.work()
    agent.memory.remember("It rains.")
    agent.work()

    assert len(model.asked("portrait")) == 1
    assert agent.background.status().set_aside == []
    assert "entity" not in [hit.kind for hit in agent.memory.recall("Anna", limit=10)]


def test_a_portrait_holds_no_code(model, open_agent):
    agent = open_agent(recall__effort="fast")
    told = ["My sister Anna lives in Rome.", "My sister Anna's door code is 4816."]
    sentences = [{"text": text, "facts": [number]} for number, text in enumerate(told, 1)]
    model.default["portrait"] = json.dumps({"sentences": sentences})
    for text in told:
        agent.memory.remember(text)
    agent.work()

    portrait = agent.memory.why(f"e{agent.memory.entities.find('Anna')[0].id}").memory.text
    assert ("Rome" in portrait, "4816" in portrait) == (True, False)
