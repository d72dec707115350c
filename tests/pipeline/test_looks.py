from types import SimpleNamespace

from ranklens_pipeline.pipeline.looks import look_number


def identity(evidence, contents="c", pairing="p"):
    return {"evidence": evidence, "contents": contents, "pairing": pairing}


def decided(look, verdict="inconclusive", **names):
    return SimpleNamespace(look=look, verdict=verdict, fingerprints=identity(**names))


def test_earlier_evidence_keeps_its_look():
    earlier = [decided(1, evidence="a"), decided(2, evidence="b")]
    assert look_number(earlier, identity("a")) == 1
    assert look_number(earlier, identity("z")) == 3


def test_renaming_a_ranker_does_not_refill_the_budget():
    assert look_number([decided(1, evidence="a")], identity("b", pairing="renamed")) == 2


def test_a_name_starts_afresh_once_it_has_shipped():
    earlier = [decided(1, evidence="a"), decided(2, "ship", evidence="b")]
    assert look_number(earlier, identity("z", contents="new")) == 1
    assert look_number(earlier, identity("z")) == 3


def test_other_rankers_and_invalid_runs_spend_nothing():
    earlier = [
        decided(1, evidence="a", contents="x", pairing="y"),
        decided(0, "invalid", evidence=""),
    ]
    assert look_number(earlier, identity("z")) == 1


def test_a_damaged_record_counts_as_a_look():
    assert look_number([], identity("a"), n_damaged=2) == 3
