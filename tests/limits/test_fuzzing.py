import pytest
from fuzzing import SHARES, prepared


@pytest.mark.parametrize("target", SHARES)
def test_the_first_inputs_get_an_answer_or_a_clean_error(target):
    with prepared(target) as attempt:
        outcomes = {attempt(number) for number in range(round(SHARES[target] * 15_000))}
    assert outcomes == {True, False}
