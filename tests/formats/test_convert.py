import pytest

from learnstream.cli.reading import play_and_posttest, reading_of
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import ReadSettings, SheetSettings
from tests.formats.samples import read, summary
from tests.support.processes import run_cli

LOG = "student_id,item,correct\ns1,p1,1\ns2,p1,0\n"


def test_convert_prints_events_that_read_back_the_same_and_one_line_about_them(save):
    log, profile = save(LOG), save("student_id,pre\ns1,1\ns2,0\n")
    done = run_cli("convert", log, "--profile", profile)
    assert read(save(done.stdout)) == read(log, profile=profile)
    assert done.stderr == summary(log, profile=profile) + "\n"


def test_a_bad_row_in_a_pipe_exits_2_before_any_event_is_printed():
    done = run_cli("convert", "-", stdin=LOG + "s1,p2,0.8\n", exits=2)
    assert done.stdout == ""
    assert done.stderr.startswith("error: -, row 4: a score of 0.8")


def test_sending_says_when_ids_come_from_row_numbers(save, capsys):
    reading_of(
        [save("student_id,action,timestamp\ns,a,2026-01-31\n")], ReadSettings(), sending=True
    )
    assert "row number" not in capsys.readouterr().err
    reading_of([save(LOG)], ReadSettings(), sending=True)
    assert "row number" in capsys.readouterr().err


def test_a_profile_alone_does_not_match_a_post_test_to_the_logs(save):
    stranger = save("student_id,q1\ns9,1\n")
    with pytest.raises(InputError, match="no student matches: 0 of the 1"):
        play_and_posttest([save(LOG)], ReadSettings(), stranger, stranger, SheetSettings())
