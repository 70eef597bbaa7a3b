"""What answers do to the table on disk and to the questions that follow."""

import numpy as np
import pandas as pd
import pytest

import mlml_keras as mlml
from mlml_keras.label_page.answer_sheet import AnswerSheet, open_sheet
from mlml_keras.label_page.board import PAGE_SIZE, RANDOM_A_PAGE
from mlml_keras.label_page.guesses import Guesses, Student
from mlml_keras.label_page.session import Mark, Session
from mlml_keras.labelling.choosing import Cells, Chooser

HEADER = "image,tag,value,reason,answered_at\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def start(folder, out):
    def start(*tags, data=folder):
        session = Session(mlml.read(data, needs_labels=False), AnswerSheet(out))
        session.add_tags(tags)
        return session

    return start


def answers_in(path):
    table = pd.read_csv(path, keep_default_na=False)
    return table.loc[table["value"] != "", "value"].tolist()


def doubting(session, cells, probabilities=0.5, changes=np.nan):
    """Publish guesses that doubt these cells."""
    labels = session.board.labels
    chances = np.broadcast_to(probabilities, labels.shape)
    chooser = Chooser(labels, chances, np.random.default_rng(0).normal(size=(len(labels), 30)))
    changes = np.broadcast_to(changes, labels.shape[1])
    doubts = Cells(*np.array(cells, int).reshape(-1, 2).T)
    session.publish(Guesses(None, labels, chances, chances.round(), chooser, doubts, changes))


def test_the_table_reads_as_the_session_sees_it_and_a_restart_resumes(start, folder, out):
    session = start("dog", "=1+1", "never asked")
    session.accept([Mark(3, 0, "yes"), Mark(0, 0, "no"), Mark(4, 0, "?"), Mark(3, 1, "no")])
    expected = pd.DataFrame(session.board.labels, columns=session.data.tags)

    data = mlml.read([folder, out])
    assert pd.DataFrame(data.labels, columns=data.tags)[expected.columns].equals(expected)
    assert expected.count().tolist() == [2, 1, 0]
    assert "'=1+1" in out.read_text()

    resumed = start()
    is_open = pd.DataFrame(resumed.board.is_open, columns=resumed.data.tags)
    np.testing.assert_array_equal(is_open[expected.columns], session.board.is_open)
    assert not is_open["dog"][4]


def test_of_two_tabs_the_first_answer_stands_and_each_undoes_only_its_own(start, out):
    session = start("dog")
    session.accept([Mark(1, 0, "yes")])
    second, dropped = session.accept([Mark(1, 0, "no"), Mark(2, 0, "no")])
    assert (dropped, answers_in(out)) == (1, ["yes", "no"])
    session.undo(second)
    assert answers_in(out) == ["yes"]
    with pytest.raises(mlml.InputError, match="already been undone"):
        session.undo(second)


def test_a_correction_replaces_an_answer_and_undoing_it_brings_that_back(start, out):
    session = start("dog")
    session.accept([Mark(1, 0, "yes")])
    page, _ = session.accept([Mark(1, 0, "no")], review=True)
    assert answers_in(out) == ["no"]
    session.undo(page)
    assert answers_in(out) == ["yes"]


def test_reviews_replace_the_users_labels_elsewhere_and_are_never_asked_again(start, truth, out):
    truth.assign(red=1).to_csv(table := out.with_name("mine.csv"))
    before, cells = table.read_bytes(), [(0, 0), (1, 0), (2, 0), (3, 0)]
    session = start(data=table)
    session.accept([Mark(0, 0, "no"), Mark(1, 0, "yes"), Mark(2, 0, "?")], review=True)

    doubting(resumed := start(data=table), cells)
    assert resumed.board.doubts().rows.tolist() == [3]
    assert not resumed.board.is_open.any()
    np.testing.assert_array_equal(mlml.read([table, out]).labels[:4, 0], [0, 1, np.nan, 1])
    assert table.read_bytes() == before


def test_answers_about_other_photos_are_kept(start, out):
    out.write_text(f"{HEADER}/gone.jpg,dog,yes,unknown,\n")
    (session := start()).accept([Mark(0, 0, "no")])
    assert (session.strays, answers_in(out)) == (1, ["yes", "no"])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "image,dog\na.jpg,1\n",
        "image,tag,value,probability,reason\na.jpg,dog,yes,0.5,unknown\n",
        f"{HEADER}a.jpg,dog,maybe,unknown,\n",
        f"{HEADER}a.jpg,dog,yes,unknown,,my remark\n",
    ],
)
def test_any_other_table_is_refused_untouched(start, out, text):
    out.write_text(text)
    with pytest.raises(mlml.InputError, match=r"labels\.csv"):
        start("dog")
    assert out.read_text() == text


def test_an_edit_during_the_run_is_not_overwritten(start, out):
    session = start("dog")
    out.write_text("mine")
    with pytest.raises(mlml.InputError, match="Another program changed"):
        session.accept([Mark(0, 0, "yes")])
    assert out.read_text() == "mine"
    assert session.board.is_open.all()


def test_two_runs_cannot_share_a_table(out):
    with open_sheet(out), pytest.raises(mlml.InputError, match="Another `mlml label`"):  # noqa: SIM117
        with open_sheet(out):
            pass


@pytest.mark.parametrize("name", ["", " ", "NA", "?", "two\nlines"])
def test_a_name_that_a_table_would_lose_is_refused(start, name):
    with pytest.raises(mlml.InputError, match="cannot hold"):
        start(name)


def test_a_tag_that_is_added_again_keeps_its_number(start):
    assert start("dog", "cat").add_tags(["CAT ", "bird"]) == [1, 2]


def test_a_page_has_the_first_random_questions_and_the_most_uncertain(start):
    session = start("dog")
    at_random, uncertain = session.board.order[:RANDOM_A_PAGE], session.board.order[-15:]
    doubting(session, [], np.where(np.isin(np.arange(120), uncertain), 0.5, 0.9999)[:, None])
    assert sorted(session.board.questions(0).rows) == sorted([*at_random, *uncertain])


def test_with_no_model_tags_take_turns_until_each_cell_was_asked_once(start):
    session, asked = start("dog", "cat"), []
    while len((cells := session.board.questions()).rows):
        showing = list(zip(*cells, strict=True))
        assert not set(showing) & set(zip(*session.board.questions(None, showing), strict=True))
        session.accept([Mark(*cell, "?") for cell in showing])
        asked += showing
    assert len(asked) == len(set(asked)) == 240
    assert [tag for _, tag in asked[::PAGE_SIZE]] == [0, 1] * 6


def test_a_settled_tag_waits_for_the_others(start):
    doubting(session := start("dog", "cat"), [], changes=[0.0, 0.3])
    assert set(session.board.questions().tags) == {1}


def test_a_trained_model_guesses_at_once_and_is_not_judged_on_labels_that_it_learnt(
    start, truth, config, out
):
    truth[["red", "green"]].to_csv(table := out.with_name("old.csv"))
    session, student = start("red", "green", "blue"), Student(config, mlml.train(table, config))
    first = student.first_impression(session.labelled_data())
    labels = truth.loc[list(session.data.images)].to_numpy()
    assert np.mean(first.decisions[:, :2] == labels[:, :2]) > 0.95

    session.accept([Mark(row, 0, "no" if labels[row, 0] else "yes") for row in range(20)])
    second = student.study(session.labelled_data())
    assert np.mean(second.decisions[:20, 0] == labels[:20, 0]) > 0.9
    assert not np.allclose(second.probabilities[20:, 0], first.probabilities[20:, 0])
