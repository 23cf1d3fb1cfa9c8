"""The Gradio page: compare models by ear, edit a recording, and fine-tune."""

import functools
import html
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr
import pandas as pd

from f5bench import metrics, testsets
from f5bench.core import Case, InputError, Sampling, audio, check_name, language_id, store
from f5bench.core.languages import LANGUAGES
from f5bench.core.settings.judges import Judges
from f5bench.core.settings.sampling import SOLVER_STAGES
from f5bench.inference import chunking, server, transcriber, voices
from f5bench.inference.finetune import FineTune
from f5bench.inference.speaker import Speaker
from f5bench.metrics.base import BaseMetric

MAX_CHARACTERS = 4096
_SLOTS = 4  # models side by side


class Studio:
    """What the page's buttons do. A browser chooses among the models that are offered, and never names one itself."""

    def __init__(
        self, models: Sequence[str], open_model: Callable[[str], Speaker], judges: Callable[[str], Sequence[BaseMetric]]
    ) -> None:
        """`judges` returns the metrics for a text, in its language."""
        self.models, self.judges = list(models), judges
        self._open = functools.lru_cache(_SLOTS)(open_model)
        self._scratch = tempfile.TemporaryDirectory(prefix="f5bench-")
        self.tune: FineTune | None = None

    def _speaker(self, model: str, sampling: Sampling) -> Speaker:
        check_name("model", model, self.models)
        speaker = self._open(model)
        speaker.sampling = sampling
        return speaker

    def _new_path(self) -> Path:
        return Path(self._scratch.name, f"{uuid.uuid4().hex}.wav")

    def say(self, models: list[str], text: str, name: str, upload: str | None, said: str, *settings: Any) -> list[Any]:
        if not 0 < len(models or []) <= _SLOTS:
            raise InputError(f"pick from 1 to {_SLOTS} models")
        chunking.check(text, MAX_CHARACTERS)
        nfe, sway, cfg, solver, speed, seed = settings
        sampling = Sampling(nfe=int(nfe), sway=sway, cfg=cfg, solver=solver, speed=speed, seed=int(seed or 0))
        speakers = [self._speaker(model, sampling) for model in models]
        voice = speakers[0].voice(upload, said) if upload else speakers[0].voices[name]
        prompt, judges = self._new_path(), self.judges(text)
        store.write(prompt, audio.encode_wav(voice.clip))
        case, shown = Case("clip", text, prompt, voice.text, name), []
        for model, speaker in zip(models, speakers, strict=True):
            if "synthesiser" not in vars(speaker.system):  # so that loading it is not timed
                next(speaker.stream("Ready.", voice, replace(speaker.sampling, nfe=1)))
            started = time.perf_counter()
            clip = speaker.say(text, voice)
            rtf, file = (time.perf_counter() - started) / clip.seconds, self._new_path()
            store.write(file, audio.encode_wav(clip))
            lines = [*(_score_line(judge, case, file) for judge in judges), f"RTF {rtf:.3g}"]
            player = gr.update(value=str(file), label=f"{model} (synthetic)")
            shown += [gr.update(visible=True), player, "\n".join(lines)]
        return shown + [gr.update(visible=False), None, ""] * (_SLOTS - len(models))

    def edit(self, model: str, recording: str | None, text: str, new_text: str) -> tuple[str, str]:
        if not recording:
            raise InputError("upload or record something to edit")
        out = self._new_path()
        spans = self._speaker(model, Sampling()).edit(recording, out, new_text, text.strip() or None)
        return str(out), ", ".join(f"{start:.2f} to {end:.2f} s" for start, end in spans)

    def start(self, model: str, csv: str, updates: int, rate: float, name: str) -> gr.Timer:
        check_name("model", model, self.models)
        if self.tune and self.tune.process.is_alive():
            raise InputError("a fine-tune is already running")
        if store.slug(name) != name:
            raise InputError("the name may hold only a-z, 0-9, _ and -")
        self.tune = FineTune(Path(csv.strip()), model, updates, rate, Path("models", name))
        return gr.Timer(active=True)

    def watch(self) -> list[Any]:
        if self.tune is None:
            return [gr.skip()] * 3 + [gr.Timer(active=False)]
        running = self.tune.process.is_alive()
        if self.tune.process.exitcode == 0 and str(self.tune.out) not in self.models:
            self.models.append(str(self.tune.out))
        losses = pd.DataFrame(self.tune.losses(), columns=["update", "loss"], dtype=float).dropna()
        return [self.tune.status(), losses, gr.update(choices=self.models), gr.Timer(active=running)]


def _score_line(judge: BaseMetric, case: Case, clip: Path) -> str:
    prompt = judge.observe([case.prompt])[0] if judge.needs_prompt else None
    row = judge.score(case, judge.observe([clip])[0], prompt)
    if judge.name == "wer":
        return f"Heard: {row['transcript']}\nWER {row['wer']:.1%} ({judge.judge})"
    return f"{judge.name.upper()} {row[judge.name]:.3f} ({judge.judge})"


def _showing_errors(action: Callable[..., Any]) -> Callable[..., Any]:
    """Show bad input as a message. It is escaped, because Gradio reads it as HTML."""

    @functools.wraps(action)
    def run(*values: Any) -> Any:
        try:
            return action(*values)
        except InputError as error:
            raise gr.Error(html.escape(str(error)), duration=None, print_exception=False) from error

    return run


def _compare_tab(studio: Studio) -> gr.Dropdown:
    names, default = list(voices.bundled()), Sampling()
    models = gr.Dropdown(studio.models, value=studio.models[:1], multiselect=True, max_choices=_SLOTS, label="Models")
    text = gr.Textbox("The morning light came slowly over the hills.", lines=2, label="Text")
    voice = gr.Radio(names, value=names[0], label="Bundled voice (synthetic)")
    with gr.Accordion("Or a reference of your own", open=False), gr.Row():
        upload = gr.Audio(type="filepath", label="Reference")
        said = gr.Textbox(label="What it says", placeholder="transcribed if empty")
    with gr.Accordion("Sampler", open=False), gr.Row():
        settings = [
            gr.Slider(1, 64, default.nfe, step=1, label="Steps"),
            gr.Slider(-1, 1, default.sway, step=0.1, label="Sway"),
            gr.Slider(0, 5, default.cfg, step=0.1, label="Guidance"),
            gr.Dropdown(list(SOLVER_STAGES), value=default.solver, label="Solver"),
            gr.Slider(0.5, 2, default.speed, step=0.05, label="Speed"),
            gr.Number(default.seed, precision=0, label="Seed"),
        ]
    button, slots = gr.Button("Say it", variant="primary"), []
    with gr.Row():
        for at in range(_SLOTS):
            with gr.Column(visible=not at) as column:
                player = gr.Audio(label="Synthetic speech", interactive=False, buttons=["download"])
                slots += [column, player, gr.Textbox(label="Scores of this clip", lines=4)]
    inputs = [models, text, voice, upload, said, *settings]
    button.click(_showing_errors(studio.say), inputs, slots, concurrency_id="model")
    return models


def _edit_tab(studio: Studio) -> None:
    inputs = [
        gr.Dropdown(studio.models, label="Model"),
        gr.Audio(type="filepath", label="Recording, of up to 40 s"),
        gr.Textbox(label="What it says now", placeholder="transcribed if empty"),
        gr.Textbox(label="What it should say"),
    ]
    button = gr.Button("Edit it", variant="primary")
    outputs = [gr.Audio(label="Edited", interactive=False, buttons=["download"]), gr.Textbox(label="Replaced")]
    button.click(_showing_errors(studio.edit), inputs, outputs, concurrency_id="model")


def _tune_tab(studio: Studio, models: gr.Dropdown) -> None:
    with gr.Row():
        inputs = [
            gr.Dropdown(studio.models, label="Start from"),
            gr.Textbox(str(store.ASSETS / "tuning/clips.csv"), label="CSV of audio_file and text, on this machine"),
            gr.Number(60, precision=0, label="Updates"),
            gr.Number(1e-4, step=1e-5, label="Learning rate"),
            gr.Textbox("my-voice", label="Name, for a folder in models/"),
        ]
    button, timer = gr.Button("Start", variant="primary"), gr.Timer(1, active=False)
    status, plot = gr.Textbox(label="Status"), gr.LinePlot(x="update", y="loss", label="Loss", height=300)
    button.click(_showing_errors(studio.start), inputs, timer)
    timer.tick(studio.watch, None, [status, plot, models, timer], show_progress="hidden")


def launch(
    models: Sequence[str],
    open_model: Callable[[str], Speaker],
    judges: Judges,
    lang: str | None,
    device: str,
    host: str,
    port: int,
) -> gr.Blocks:
    """Returns once the page is being served. Each text is judged in its own language, unless `lang` is given.

    There is no WER for a language that Whisper does not know. Cantonese has one only with a chosen recogniser.
    """

    @functools.cache
    def judges_of(code: str) -> Sequence[BaseMetric]:
        is_heard = code in LANGUAGES and (code != "yue" or judges.asr is not None)
        scored = tuple(name for name in judges.metrics if name != "wer" or is_heard)
        named = replace(judges, metrics=scored, asr=judges.asr or transcriber.default_asr(code, device))
        return metrics.build(testsets.default_judges("mini", named), code, device)

    judges_of(lang or "en")  # so that a missing judge is reported at the start
    studio = Studio(models, open_model, lambda text: judges_of(lang or language_id.identify([text])))
    with gr.Blocks(title="f5bench", analytics_enabled=False) as page:
        with gr.Tab("Compare"):
            picker = _compare_tab(studio)
        with gr.Tab("Edit"):
            _edit_tab(studio)
        with gr.Tab("Fine-tune"):
            _tune_tab(studio, picker)
    page.launch(
        server_name=host,
        server_port=port,
        share=False,
        prevent_thread_lock=True,
        quiet=True,
        max_file_size="100mb",
        footer_links=[],
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # no font is fetched
        app_kwargs={"middleware": server.host_check(host)},
    )
    return page
