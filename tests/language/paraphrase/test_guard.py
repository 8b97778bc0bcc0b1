import pytest

from asrbridge.language.paraphrase.guard import preserves_invariants


@pytest.mark.parametrize(
    ("message", "candidate"),
    [
        ("Go to gate 4.", "Go to gate 5."),
        ("Go to gate 4.", "Go to door 4."),
        ("It costs $2.50.", "It costs £2.50."),
        ("It is -5 degrees.", "It is 5 degrees."),
        ("Use bay 4B.", "Use bay 4C."),
        ("Rows 20 to 30 may board.", "Rows 30 to 20 may board."),
        ("Children under five travel free.", "Children over five travel free."),
        ("Wait ten minutes.", "Wait ten hours."),
        ("We open at 9:15 am.", "We open at 9:15 pm."),
        ("we close on monday", "we close on sunday"),
        ("Pay before you board.", "Pay after you board."),
        ("Ask for Anna.", "Ask for Maria."),
        ("Ask for the manager.", "Ask for Maria."),
        ("This is the train to Leeds.", "This is the train from Leeds."),
        ("Do not run.", "Run."),
        ("You can’t park.", "You can park."),
        ("Do not run, walk.", "Run, do not walk."),
        ("The water is unsafe.", "The water is safe."),
        ("Smoking is prohibited.", "Smoking is allowed."),
        ("Turn left, then right.", "Turn right, then left."),
        ("Go up the stairs.", "Take the stairs."),
        ("Turn the engine off.", "Turn the engine on."),
        ("The doors are opening.", "The doors are closing."),
        ("The shop is open.", "Is the shop open?"),
    ],
)
def test_changed_fact_is_rejected_in_both_directions(message, candidate):
    assert not preserves_invariants(message, candidate)
    assert not preserves_invariants(candidate, message)


@pytest.mark.parametrize(
    ("message", "candidate"),
    [
        ("Don't use gate 4.", "Please do not use gate 4."),
        ("We are unable to help.", "We cannot help."),
        ("Leave immediately.", "Leave right away."),
        ("Collect your bag.", "Pick up your bag."),
        ("The shop shuts at 5 on Monday.", "On Monday, the store closes at 5."),
        ("SHUT THE DOOR", "CLOSE THE DOOR"),
    ],
)
def test_rewording_with_same_facts_is_accepted(message, candidate):
    assert preserves_invariants(message, candidate)


def test_sentence_initial_name_is_protected_when_listed():
    assert not preserves_invariants("Anna is here.", "She is here.", {"anna"})
