import pytest

from asrbridge.language.paraphrase.rules import match_rules, parse_rules
from asrbridge.recipes.paraphrases import paraphrase


def test_verb_rule_inflects_both_sides():
    table = parse_rules(["[verb]", "begin > carry on", "[forms]", "begin began begun"])
    assert {source: rule.replacement[0] for (source,), (rule,) in table.items()} == {
        "begin": "carry",
        "begins": "carries",
        "beginning": "carrying",
        "began": "carried",
        "begun": "carried",
    }


@pytest.mark.parametrize(
    ("text", "is_match"),
    [("take the rear stairs", True), ("take the tablets", False), ("we take the stairs", False)],
)
def test_rule_applies_only_in_its_context(text, is_match):
    table = parse_rules(["[phrase]", "take > use / . _ the ~stairs|lift"])
    words = tuple(text.split())
    assert bool([*match_rules(table, words, ["X"] * len(words))]) == is_match


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Boarding has started.", "Boarding has begun."),
        ("The owner of the dogs must leave.", "The owner of the dogs has to leave."),
        ("Dogs must wear a muzzle.", "Dogs have to wear a muzzle."),
        ("If you feel ill, tell the driver.", "Tell the driver if you feel ill."),
        ("The museum is free every Sunday.", "Every Sunday, the museum is free."),
        ("Visitors are asked to wait.", "We ask visitors to wait."),
        ("Cycling is banned in the park.", "In the park, cycling is banned."),
        ("The road is closed until Monday.", "Until Monday, the road is closed."),
        ("A van is blocking the ramp.", "There is a van blocking the ramp."),
        ("Heavy snow is expected tonight.", "We expect heavy snow tonight."),
        ("The toilets are on your left.", "You will find the toilets on your left."),
        ("Forms must be signed by a parent.", "A parent must sign forms."),
        ("The lift is being repaired.", "We are repairing the lift."),
        ("The library closes in ten minutes.", "The library will close in ten minutes."),
        ("Please switch off your engine.", "Please switch your engine off."),
        ("Show your ticket to the driver.", "Show the driver your ticket."),
        ("Guests waiting for a taxi stay here.", "Guests who are waiting for a taxi stay here."),
        ("Attention, the bar is now open.", "Attention, the bar is open now."),
        ("The lift is not working.", "The lift isn't working."),
        ("Stop. Mr. Jones, please wait.", "Stop. Mr. Jones, kindly wait."),
    ],
)
def test_bundled_rules_give_expected_paraphrase(message, expected):
    assert expected in paraphrase(message, max_count=20)[0]


@pytest.mark.parametrize(
    ("message", "fragment"),
    [
        ("Please lift the handle.", "lift"),
        ("The coffee shop is open.", "coffee shop"),
        ("The train is due to arrive.", "is due to"),
        ("The patient is under the care of a nurse.", "is under"),
        ("The lift is being repaired by a contractor.", "by a contractor"),
        ("Tell us where you are.", "you are"),
        ("We stop at Baker Street today.", "Baker Street"),
    ],
)
def test_bundled_rules_keep_other_senses_and_names(message, fragment):
    assert all(fragment in text or fragment.capitalize() in text for text in paraphrase(message)[0])
