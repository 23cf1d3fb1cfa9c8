"""The road from the command line to the leaderboard."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile
import torch

from f5bench import testsets
from f5bench.core import audio, store
from f5bench.evaluation.scoring import Scorer
from f5bench.evaluation.synthesis import Run
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.model import catalog, checkpoint
from f5bench.model.synthesiser import Synthesiser
from f5bench.results import stored
from tests.support import MINI, VOCABULARY, scores, tiny_checkpoint, write_tone

CASES = testsets.mini(None).cases
QUICK = ("--testset", "mini", "--limit", 3, "--metrics", "sim", "--out", "out")


@pytest.fixture
def work(monkeypatch):
    """Counts the clips that are synthesised and judged. Calling it gives both counts since the last call."""
    counts = [0, 0]
    for index, (owner, name) in enumerate([(Run, "_store"), (SpeakerSimilarity, "observe")]):
        original = getattr(owner, name)

        def counted(self, items, *rest, index=index, original=original):
            counts[index] += len(items)
            return original(self, items, *rest)

        monkeypatch.setattr(owner, name, counted)

    def take():
        taken, counts[:] = tuple(counts), [0, 0]
        return taken

    return take


def test_the_bundled_model_says_the_words(cli, whisper):
    systems = ("--model", "f5_nano", "--model", "ground-truth", "--model", "resynthesis")
    model, truth, resynthesis = cli.json(
        "eval", "--testset", "mini", "--limit", 3, *systems, "--nfe", 4, "--asr", whisper
    )
    assert (model["system"], model["testset"], model["nfe"], model["sway"], model["seed"]) == (
        "f5_nano",
        "mini",
        4,
        -1,
        0,
    )
    assert (model["expected"], model["scored"], truth["nfe"], truth["rtf"]) == (3, 3, None, None)
    assert model["wer"] < 25
    assert max(truth["wer"], resynthesis["wer"]) < 10
    assert model["rtf"] > 0
    assert truth["sim"] > model["sim"] > 0.2
    board = Path("data/eval/mini/leaderboard.md").read_text()
    for said in ("SIM (ecapa_nano)", "not comparable", "synthetic", "predicted durations", "not the whole", "3/3"):
        assert said in board


def test_ground_truth_on_real_speech(cli, whisper, real_data):
    listing = ("--testset", real_data / "librispeech_pc_sample.lst", "--data-root", real_data, "--limit", 4)
    [row] = cli.json("eval", *listing, "--model", "ground-truth", "--asr", whisper, "--speaker", "ecapa_nano")
    assert row["wer"] < 15
    assert row["sim"] > 0.25


def test_only_new_work_is_done(cli, nano, work):
    first = cli.json("eval", *QUICK, "--model", nano, "--nfe", 1)
    assert work() == (3, 6)  # with two prompts, and the preflight's clip
    assert cli.json("eval", *QUICK, "--model", nano, "--nfe", 1) == first
    assert work() == (0, 0)
    assert cli.json("eval", *QUICK, "--model", nano, "--nfe", "1,2")[:1] == first
    assert work() == (3, 4)


def test_a_stored_result_is_derived_again_if_anything_beneath_it_changed(cli, nano, monkeypatch):
    options, derived, rows = ("eval", *QUICK, "--model", nano, "--nfe", 1), [], Scorer._rows
    monkeypatch.setattr(Scorer, "_rows", lambda *arguments: derived.append(1) or rows(*arguments))
    first = cli.json(*options)
    assert (cli.json(*options), len(derived)) == (first, 1)
    digest = stored.load(Path("out"))[0].rows[0].digest
    store.Records(next(Path("out/scores").glob("sim-*"))).add([(digest, {"embedding": [1] * 256})])
    assert cli.json(*options)[0]["sim"] != first[0]["sim"]
    monkeypatch.setattr(store, "code_digest", lambda *_: "a later release")
    cli(*options)
    assert len(derived) == 3


def test_zero_is_a_value(cli, nano):
    rows = cli.json("eval", *QUICK, "--limit", 1, "--model", nano, "--nfe", 2, "--sway=-1,0", "--cfg", "2,0")
    assert [(row["sway"], row["cfg"]) for row in rows] == [(-1, 2), (-1, 0), (0, 2), (0, 0)]
    assert len({row["sim"] for row in rows}) == 4


def test_the_steps_singly_equal_eval(cli, nano):
    options = (*QUICK, "--model", nano, "--nfe", 1)
    assert "f5bench synth" in cli.error("score", *options)
    cli("prepare", "--testset", "mini")
    cli("download", *options)
    cli("synth", *options)
    scored = cli.json("score", *options)
    assert cli.json("report", "--out", "out") == scored
    assert scores(cli.json("eval", *options, "--out", "other")) == scores(scored)


def test_a_damaged_clip_or_record_is_made_again(cli, nano, work):
    options = ("eval", *QUICK, "--model", nano, "--nfe", 1)
    first = cli.json(*options)
    os.truncate(next(Path("out").rglob("*.wav")), 1000)
    observations = next(Path("out/scores").glob("*.jsonl"))
    os.truncate(observations, observations.stat().st_size - 20)
    work()
    assert scores(cli.json(*options)) == scores(first)
    made, judged = work()
    assert made >= 1
    assert judged == 2  # with the preflight's


def test_a_killed_run_resumes_to_the_unbroken_result(cli, nano, work):
    options = [str(word) for word in ("eval", *QUICK, "--limit", 8, "--model", nano, "--nfe", 2)]
    with subprocess.Popen([sys.executable, "-m", "f5bench", *options]) as process:
        while process.poll() is None and not any(
            file.stat().st_size for file in Path("out").glob("audio/*/*/clips.jsonl")
        ):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = cli.json(*options)
    assert work()[0] < 8
    assert scores(resumed) == scores(cli.json(*options, "--out", "unbroken"))


def test_changed_weights_text_or_prompt_are_never_served_from_the_cache(cli, nano, work):
    shutil.copy(nano, "model.safetensors")
    shutil.copy(CASES[0].prompt_audio, "p.flac")
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|p.flac|Say this.")

    def sim():
        options = ("--testset", "list.lst", "--model", "model.safetensors", "--nfe", 1, "--speaker", "ecapa_nano")
        return cli.json("eval", *QUICK, *options)[0]["sim"]

    seen = [sim()]
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|p.flac|Say that.")
    seen.append(sim())
    shutil.copy(MINI / "john-prompt-0.flac", "p.flac")
    seen.append(sim())
    found = catalog.find("model.safetensors")
    network = checkpoint.load(found).network
    network.output.bias.data += 0.5
    checkpoint.save(found.path, {"ema": network}, found.vocabulary)
    assert len({*seen, sim()}) == work()[0] == 4


def test_a_folder_of_any_audio_is_scored_and_silence_counted(cli):
    names = [case.id for case in CASES[:4]]
    write_tone(Path("engine", f"{names[0]}.WAV"), rate=48_000, channels=2, subtype="PCM_24", format="WAV")
    write_tone(Path("engine", f"{names[1]}.mp3"), rate=8000)
    options = ("eval", *QUICK, "--limit", 4, "--audio", "engine")
    assert (
        f"2 of the 4 cases (--allow-missing counts them as failures):\n  {names[2]}: its audio file is missing"
        in cli.error(*options)
    )
    write_tone(Path("engine", f"{names[2]}.wav"), subtype="FLOAT")
    write_tone(Path("engine", f"{names[3]}.flac"), level=0)
    [row] = cli.json(*options)
    assert (row["system"], row["scored"], row["silent"]) == ("engine", 4, 1)
    assert [row.rate for row in stored.load(Path("out"))[0].rows] == [48_000, 8000, 16_000, 16_000]
    shutil.copy(CASES[3].recording, Path("engine", f"{names[3]}.flac"))
    assert cli.json(*options)[0]["silent"] == 0
    soundfile.write(Path("engine", f"{names[2]}.wav"), [float("nan")] * 100, 16_000, "FLOAT")
    assert "NaN" in cli.error(*options)


def test_allow_missing_counts_each_missing_clip_as_a_failure_and_says_so(cli, whisper):
    options = ("eval", *QUICK, "--metrics", "wer,sim", "--asr", whisper, "--audio", "engine", "--allow-missing")
    Path("engine").mkdir()
    assert "no audio for 3 of the 3" in cli.error(*options)
    for case in CASES[1:3]:
        shutil.copy(case.recording, f"engine/{case.id}.flac")
    [row] = cli.json(*options)
    missing, *heard = (row.scores for row in stored.load(Path("out"))[0].rows)
    assert (missing["wer"], missing["deletions"], missing["sim"]) == (1, len(CASES[0].text.split()), 0)
    assert (row["expected"], row["scored"]) == (3, 2)
    assert row["wer"] == pytest.approx(100 * (1 + sum(one["wer"] for one in heard)) / 3)
    for file in ("leaderboard.md", "leaderboard.tex"):
        assert "1 missing" in Path("out", file).read_text()
    assert '"missing": 1' in Path("out/metrics.json").read_text()
    assert "engine lacks 1 of 3 clips" in Path("out/listen.html").read_text()
    assert "no audio for 1 of the 3" in cli.error(*options[:-1])
    assert "A lacks 1 of its clips" in cli("compare", "out", "out").out
    assert "lacks clips" in cli.error("compare", "out", "out", "--gate")


def test_channels_are_averaged(cli):
    soundfile.write("stereo.wav", [[0.5, 0.0], [0.0, -0.25]], 16_000)
    assert audio.read(Path("stereo.wav")).samples.tolist() == [0.25, -0.125]


def test_a_folder_of_links_is_read_as_it_now_is(cli):
    options, link = ("eval", *QUICK, "--limit", 1, "--audio", "engine"), Path("engine", f"{CASES[0].id}.flac")
    link.parent.mkdir()
    for recording in (CASES[0].recording, CASES[-1].recording):
        link.unlink(missing_ok=True)
        link.symlink_to(recording)
        cli(*options)
        assert stored.load(Path("out"))[0].rows[0].digest == store.digest(recording)


def test_a_model_and_a_folder_of_one_name_are_two_systems(cli):
    write_tone(Path("ground-truth", f"{CASES[0].id}.wav"))
    rows = cli.json("eval", *QUICK, "--limit", 1, "--model", "ground-truth", "--audio", "ground-truth")
    assert [row["system"] for row in rows] == ["ground-truth", "ground-truth/"]


def test_a_return_to_earlier_audio_changes_what_dvc_watches(cli):
    def watched(pitch):
        write_tone(Path("engine", f"{CASES[0].id}.wav"), pitch=pitch)
        cli("synth", "--testset", "mini", "--limit", 1, "--audio", "engine", "--out", "out")
        return {file: file.read_bytes() for file in Path("out/audio").rglob("*.json*")}

    _, second, third, fourth = map(watched, (220, 330, 220, 220))
    assert second != third == fourth


def test_the_report_has_every_rate_and_what_the_protocol_cut(cli):
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|{CASES[0].prompt_audio}|It took 25 days.")
    write_tone(Path("engine/a.wav"))
    options = ("eval", "--testset", "list.lst", "--audio", "engine", "--metrics", "wer", "--out", "out")
    options += ("--asr", "openai/whisper-tiny", "--protocol", "seedtts")
    cli(*options)
    heard = {"text": "It took twenty-five days.", "truncated": True}
    store.Records(next(Path("out/scores").glob("wer-*"))).add([(store.digest(Path("engine/a.wav")), heard)])
    [row] = cli.json(*options)
    assert (row["wer"], row["wer_pooled"], row["wer_numbers"]) == (25, 25, 0)
    page = Path("out/leaderboard.md").read_text()
    assert all(part in page for part in ("Pooled %", "Numbers normalised %", "1 of the clips are longer"))


def test_tokens_that_the_vocabulary_lacks_are_reported(cli, nano):
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|{CASES[0].prompt_audio}|A window is an окно.")
    assert "lacks 'о'" in cli("synth", "--testset", "list.lst", "--model", nano, "--nfe", 1).err


def test_a_mistyped_option_suggests_the_right_one(cli):
    assert "--nfe" in cli.error("eval", "--nef", 4)


def test_a_result_cut_inside_a_character_is_derived_again(cli):
    options = ("eval", *QUICK, "--model", "ground-truth")
    first = cli.json(*options)
    next(Path("out/scores/results").iterdir()).write_bytes('{"format": 1, "text": "山'.encode()[:-1])
    assert cli.json(*options) == first


def test_the_grid_and_the_true_number_of_evaluations_are_stored_and_shown(cli, nano):
    [row] = cli.json("eval", *QUICK, "--limit", 1, "--model", nano, "--nfe", 5, "--sway", 0, "--solver", "midpoint")
    assert (row["nfe"], row["evaluations"], row["schedule"]) == (5, 10, "uniform")
    assert "5 (10 evaluations)" in Path("out/leaderboard.md").read_text()
    assert store.read_json(next(Path("out").rglob("run.json")))["grid"] == [0, 0.2, 0.4, 0.6, 0.8, 1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b|Hi.|p.flac|" + "Far too long. " * 9, "from 3 to 40 s"),
        ("b|Hi there.|short.wav|Yes.", "from 3 to 40 s"),
        ("b|Hi there, all of you.|p.flac|Окно 12", "lacks most of the text"),
    ],
)
def test_a_case_that_cannot_be_spoken_is_found_before_any_work(row, cause, cli, nano, work):
    shutil.copy(CASES[0].prompt_audio, "p.flac")
    write_tone(Path("short.wav"))
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|p.flac|A good row.\n{row}")
    asked = "--testset", "list.lst", "--lang", "en", "--model", nano, "--speaker", "ecapa_nano"
    assert cause in cli.error("eval", *QUICK, *asked)
    assert work() == (0, 0)


def test_a_list_without_prompt_texts_cannot_be_synthesised(cli, nano):
    Path("list.lst").write_text(f"a|Say it.|{CASES[0].prompt_audio}")
    error = cli.error("eval", *QUICK, "--testset", "list.lst", "--model", nano, "--speaker", "ecapa_nano")
    assert "needs the text of each prompt" in error


def test_a_second_checkpoint_of_the_same_name_leaves_the_firsts_clips(cli, nano, work):
    for folder in "ab":
        Path(folder).mkdir()
        shutil.copy(nano, f"{folder}/last.safetensors")
    options = ("eval", *QUICK, "--nfe", 1, "--model", "a/last.safetensors")
    cli(*options)
    work()
    assert len({row["system"] for row in cli.json(*options, "--model", "b/last.safetensors")}) == 2
    assert work() == (0, 0)


def test_nan_output_names_the_precision(cli, nano):
    found = catalog.find(str(nano))
    network = checkpoint.load(found).network
    network.blocks[0].ff.up.weight.data *= 1e6
    checkpoint.save(Path("huge.safetensors"), {"ema": network}, found.vocabulary)
    error = cli.error("eval", *QUICK, "--limit", 1, "--model", "huge.safetensors", "--nfe", 1, "--precision", "fp16")
    assert "NaN" in error
    assert "fp16" in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--testset", "mimi"), "librispeech_pc, mini"),
        (("--model", "F5TTS"), "F5TTS_v1_Base"),
        (("--weights", "ema,live"), "no live weights"),
        (("--nfe", "eight"), "nfe"),
        (("--sway", "2"), "sway must be"),
        (("--limit", "0"), "limit"),
        (("--speaker", "ecapa"), "ecapa_nano"),
        (("--metrics", "mos"), "wer, sim"),
        (("--device", "gpu"), "cuda"),
        (("--device", "cuda:99"), "no device"),
        (("--vocoder", "vocos"), "griffin_lim"),
        (("--seed", ",".join(map(str, range(2001)))), "2000"),
    ],
)
def test_bad_options_exit_2_with_the_cause(words, cause, cli):
    assert cause in cli.error("eval", *QUICK, *words)


def test_rtf_counts_generated_seconds_only(cli, nano):
    options = ("rtf", "--model", nano, "--nfe", "1,2", "--seconds", 2, "--runs", 2, "--precision", "fp32")
    rows = cli.json(*options)
    assert [(row["nfe"], row["precision"]) for row in rows] == [(1, "fp32"), (2, "fp32")]
    assert rows[0]["rtf"] == pytest.approx(sum(rows[0]["stage_seconds"].values()) / 2)
    assert [value is None for value in rows[0]["latency_seconds"].values()] == [False, True, True]
    assert "no model to time" in cli.error("rtf", "--model", "ground-truth")


def test_model_only_timing_needs_no_vocoder(cli, hub, tmp_path):
    checkpoint.save(
        Path("v1.safetensors"), {"ema": checkpoint.load(tiny_checkpoint("v1", tmp_path)).network}, VOCABULARY
    )
    options = ("rtf", "--model", "v1.safetensors", "--nfe", 1, "--seconds", 1, "--runs", 1)
    assert "pytorch_model.bin" in cli.error(*options)
    assert "solve s" in cli(*options, "--model-only").out


def test_help_imports_nothing_heavy():
    code = "import sys, f5bench.cli as c; c.main(['eval', '--help'])"
    code += "; assert not {'torch', 'numpy', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_batch_that_does_not_fit_is_split(cli, nano, monkeypatch):
    options = ("eval", *QUICK, "--limit", 8, "--model", nano, "--nfe", 1)
    [whole], generate, sizes = cli.json(*options), Synthesiser.generate, []

    def cramped(self, items, *rest):
        sizes.append(len(items))
        if len(items) > 1:
            raise torch.OutOfMemoryError
        return generate(self, items, *rest)

    monkeypatch.setattr(Synthesiser, "generate", cramped)
    [split] = cli.json(*options, "--out", "other")
    assert max(sizes) > 1
    assert split["sim"] == pytest.approx(whole["sim"], abs=0.02)


def test_an_unreadable_recording_that_is_not_scored_does_no_harm(cli, nano):
    Path("empty.wav").touch()
    Path("list.lst").write_text(f"a|{CASES[0].prompt_text}|{CASES[0].prompt_audio}|Say this.|empty.wav")
    options = ("--testset", "list.lst", "--model", nano, "--nfe", 1, "--speaker", "ecapa_nano")
    assert cli.json("eval", *QUICK, *options)[0]["scored"] == 1
