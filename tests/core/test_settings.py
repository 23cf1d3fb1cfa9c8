"""One declaration gives the command line, `params.yaml` and the Python signatures."""

import inspect
import re
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

import f5bench
from f5bench.cli.commands import COMMANDS
from f5bench.cli.parsing import flag, parse
from f5bench.core import InputError, Sampling
from f5bench.core.settings.evaluation import EvalOptions
from f5bench.core.settings.sampling import Sweep


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_explained_in_its_commands_help(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    shown, command = " ".join(cli(name, "--help").out.split()), COMMANDS[name]
    items = {item.name: item for options in command.options for item in fields(options)}
    for item in (item for item in items.values() if item.name not in command.without):
        assert re.fullmatch(r".{12,}\.", item.metadata["help"])
        assert item.metadata["help"] in shown
        assert item.name in command.positional or flag(item.name) in shown


def test_python_has_the_options_of_the_command_with_their_types_and_defaults():
    parameters = inspect.signature(f5bench.evaluate).parameters
    assert parameters.keys() == {*EvalOptions.types(), "per_utterance"}
    assert list(parameters)[:2] == ["testset", "model"]
    assert (parameters["nfe"].default, parameters["limit"].annotation) == (32, int | None)
    assert inspect.signature(f5bench.Speaker).parameters["sway"].annotation is float
    assert "classifier-free guidance" in f5bench.evaluate.__doc__


@given(st.lists(st.integers(1, 1024), min_size=1, max_size=4), st.lists(st.floats(-1, 1), min_size=1, max_size=4))
def test_a_sweep_reads_alike_from_words_and_from_values(nfe, sway):
    words = ["rtf", "--nfe", ",".join(map(str, nfe)), "--sway", ",".join(map(repr, sway))]
    assert parse(words).read(Sweep).settings() == Sweep.of({"nfe": nfe, "sway": sway}).settings()


@pytest.mark.parametrize("text", ["-5 degrees", "[1]", '{"a": 1}', "None", "a,b", "", "--no"])
def test_a_users_text_stays_text(text):
    call = parse(["say", "--text", text, "--out", "a.wav"])
    assert call.given == {"text": text, "out": "a.wav"}
    assert not text or parse(["eval", "--model", text]).given == {"model": [text]}


def test_limits_hold_however_a_setting_is_made():
    for make in (lambda: Sampling(speed=9), lambda: Sweep.of({"speed": "1,9"}), lambda: f5bench.Speaker(speed=9)):
        with pytest.raises(InputError, match=r"speed must be from 0\.25 to 4, not 9"):
            make()


def test_an_option_does_not_take_the_next_one_as_its_value(cli):
    assert "--out needs a value" in cli.error("eval", "--testset", "mini", "--out", "--json")
