"""Initializers that read a checkpoint."""

import pytest
from v1.graphs import compare_program, ours, outcome


@pytest.mark.parametrize("use_resource", [True, False])
@pytest.mark.parametrize(
    "assignments",
    [{"old/": "new/"}, {"/": "new/"}, {"old/b": "new/a"}, {"absent": "new/a"}, {"old/a": "new/"}],
    ids=str,
)
def test_init_from_checkpoint(tmp_path, assignments, use_resource):
    with ours.Graph().as_default(), ours.Session() as session:
        for value, name in enumerate(["old/a", "old/b", "a", "b"], 1):
            ours.Variable(float(value), name=name)
        session.run(ours.global_variables_initializer())
        ours.train.Saver().save(session, str(tmp_path / "model"))

    def program(v1, session):
        names = ("new/a", "new/b", "newer/a")
        made = [v1.get_variable(name, initializer=0.0, use_resource=use_resource) for name in names]
        refusal = outcome(lambda: v1.train.init_from_checkpoint(str(tmp_path), assignments))
        session.run(v1.global_variables_initializer())
        return refusal, session.run(made)

    compare_program(program)
