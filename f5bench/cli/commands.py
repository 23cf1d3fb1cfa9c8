"""The table of commands, with the options that only the command line has."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from pathlib import Path

from f5bench.core.settings.base import Settings, setting
from f5bench.core.settings.evaluation import CaseOptions, EvalOptions, TestSetOption, Timing
from f5bench.core.settings.judges import ClaimOption, JudgeChoice, ProtocolOption
from f5bench.core.settings.model import CheckpointOptions, DeviceOption, EachModelOptions, ModelOptions, ModelsOption
from f5bench.core.settings.report import ReportOptions
from f5bench.core.settings.sampling import Sweep
from f5bench.core.settings.speaking import CROSS_FADE, SpeakerOptions
from f5bench.core.settings.training import Corpus, Training


class JsonOption(Settings, heading="Output"):
    json: bool = setting(False, "Print JSON, and nothing else.")


class FolderOption(Settings, heading="Output"):
    out: Path = setting(MISSING, "The folder that holds the results, the prepared corpus or the training run.")


class ProfileOption(Settings, heading="Pipeline"):
    params: Path | None = setting(None, "Take every setting from the profile in this file, as DVC's stages do.")


class StageOptions(ProfileOption, heading="Pipeline"):
    name: Sequence[str] = setting((), "With --params: only this system, or this model to train.", repeated=True)


class Init(Settings):
    folder: Path = setting(Path(), "Where to write the pipeline.")
    profile: str = setting("small", "The experiment that params.yaml starts with.", choices=("small", "quick", "paper"))


class Watch(Settings, heading="Pipeline"):
    params: Path = setting(Path("params.yaml"), "The file that holds the profile.")
    trained: bool = setting(False, "Record the models that the pipeline has trained, and nothing else.")


class Train(Settings, heading="Training"):
    data: Path = setting(MISSING, "The folder that `f5bench prepare --corpus` wrote.")
    resume: bool = setting(False, "Continue the run in --out, or start it if there is none.")


class Join(Settings):
    folders: Sequence[Path] = setting((), "Join the results of these folders in --out.", repeated=True)


class Import(FolderOption, ClaimOption, heading="Import"):
    files: Sequence[Path] = setting(
        (), "The per-utterance files of seed-tts-eval, CV3-Eval or F5-TTS's scripts.", repeated=True
    )
    name: str | None = setting(
        None, "The system's name. Without it, the files may be of many systems, named after the files or their folders."
    )
    testset: str | None = setting(None, "The test set or list, which gives the speakers and all the rows to expect.")
    data_root: Path | None = setting(None, "With --testset: the folder that holds its list, as for eval.")
    lang: str | None = setting(None, "The code of the texts' language, such as en. By default it is identified.")
    same_judges_as: str | None = setting(
        None, "State that the files come from the judges of this system in --out, so that they are ranked with it."
    )


class Remove(FolderOption):
    label: str = setting(MISSING, "A system's name on the leaderboard, or one of its rows, such as 'f5_nano nfe 16'.")


class Compare(ClaimOption, heading="Comparison"):
    a: Path = setting(MISSING, "The --out folder of the baseline.")
    b: Path = setting(MISSING, "The --out folder of the candidate.")
    pick_a: str | None = setting(None, "Which result of A, such as 'f5_nano nfe 16'. By default, the latest.")
    pick_b: str | None = setting(None, "Which result of B.")
    gate: bool = setting(False, "Exit with 1 unless B is shown to be no worse than A, within the margins.")
    margin: str | None = setting(None, "The losses that the gate allows, such as wer=1,sim=0.01. WER is in points.")


class Wer(ProtocolOption):
    file: Path = setting(MISSING, "A JSONL file whose rows have lang, reference and hypothesis.")


class Checkpoint(CheckpointOptions):
    model: str = setting(MISSING, "A checkpoint, or a model's name. `info` also takes an architecture.")


class Export(Checkpoint):
    out: Path = setting(MISSING, "The folder for model.safetensors, model.yaml and vocab.txt.")


class Budget(Settings, heading="Epochs"):
    updates: int | None = setting(None, "With --hours or --data: say how many epochs this many updates are.")
    hours: float | None = setting(None, "The length of the corpus, in hours.")
    data: Path | None = setting(None, "The folder that `f5bench prepare --corpus` wrote.")
    batch_frames: int = setting(307_200, "Mel frames in one update, over all processes. The default is the paper's.")


class Voices(Settings, heading="Voices"):
    ref_audio: Path | None = setting(None, "A clip of the voice to clone. This voice is then called main.")
    ref_text: str | None = setting(None, "What that clip says. By default it is transcribed.")
    config: Path | None = setting(None, "One of upstream's TOML files, which may name several voices.")


class Say(Settings, heading="Speech"):
    out: Path = setting(MISSING, "The .wav file to write.")
    text: str | None = setting(None, "The text to say. [name] changes the voice.")
    text_file: Path | None = setting(None, "A file that holds the text, in place of --text.")
    voice: str | None = setting(None, "ljspeech (the default), john, cori, or a voice of --config.")
    seconds: float | None = setting(None, "Make the speech last this many seconds.")
    cross_fade: float = setting(CROSS_FADE, "The overlap between the pieces of a long text, in seconds.")
    remove_silence: bool = setting(False, "Shorten every pause to half a second.")
    spectrogram: Path | None = setting(None, "Also draw the speech in this .png file.")


class Edit(Settings, heading="Editing"):
    recording: Path = setting(MISSING, "The recording to edit. It may last up to 40 s.")
    out: Path = setting(MISSING, "The .wav, .flac or .aiff file to write.")
    new_text: str = setting(MISSING, "All that the recording should say.")
    text: str | None = setting(None, "What the recording says now. By default it is transcribed.")
    spans: str | None = setting(
        None,
        "The seconds to replace, such as 1.2-1.6,3-3.5. Write 1.2-1.6=0.8 to fix the new length. By default they "
        "are found by aligning the text, which works for English.",
    )


class Address(Settings, heading="Server"):
    host: str = setting("127.0.0.1", "The address to listen on.")
    port: int = setting(MISSING, "The port. By default it is 8000 for serve, and 7860 for ui.", limits=(0, 65535))


class Page(JudgeChoice, DeviceOption, ModelOptions, heading="Model"):
    model: Sequence[str] = setting((), "Offer this checkpoint beside the named models.", repeated=True)
    lang: str | None = setting(None, "The code of the texts' language, such as en. By default it is identified.")


@dataclass(frozen=True)
class Command:
    summary: str
    options: tuple[type[Settings], ...]
    positional: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # fields of `options` that this command has no use for


COMMANDS = {
    "eval": Command("Synthesise a test set, score it, and write the leaderboard.", (EvalOptions, JsonOption)),
    "doctor": Command("Try all that an evaluation needs, and say what it will cost.", (EvalOptions, ProfileOption)),
    "compare": Command("Give the paired difference between two results.", (Compare, JsonOption), ("a", "b")),
    "import": Command(
        "Put the result files of other tools on a leaderboard.", (Import, ReportOptions, JsonOption), ("files",)
    ),
    "remove": Command("Take a result off a folder's leaderboard.", (Remove,), ("label",)),
    "init": Command("Write the DVC pipeline into a folder.", (Init,), ("folder",)),
    "watch": Command("Record the files that each stage of the pipeline reads, for DVC.", (Watch,)),
    "prepare": Command(
        "Check a test set, or index a training corpus.",
        (TestSetOption, CaseOptions, Corpus, FolderOption, StageOptions),
    ),
    "download": Command("Fetch the published files that an evaluation needs.", (EvalOptions, ProfileOption)),
    "synth": Command("Synthesise a test set.", (EvalOptions, ProfileOption)),
    "score": Command("Judge the clips that synth made.", (EvalOptions, JsonOption, ProfileOption)),
    "report": Command(
        "Write the leaderboard of stored results, from one folder or several.",
        (Join, FolderOption, ReportOptions, JsonOption, ProfileOption),
        ("folders",),
    ),
    "rtf": Command(
        "Measure the latency of one utterance.",
        (ModelsOption, EachModelOptions, DeviceOption, Sweep, Timing, JsonOption, StageOptions),
    ),
    "wer": Command("Score transcripts that you already have.", (Wer, JsonOption), ("file",)),
    "say": Command("Say a text of any length.", (Say, Voices, SpeakerOptions)),
    "edit": Command("Replace words in a recording.", (Edit, SpeakerOptions), ("recording",), ("speed",)),
    "serve": Command("Stream speech through OpenAI's speech API.", (Address, Voices, SpeakerOptions)),
    "ui": Command("Open a page to compare models by ear, to edit and to fine-tune.", (Address, Page)),
    "train": Command("Train or fine-tune a model.", (Train, Training, FolderOption, StageOptions)),
    "info": Command("Show a model's parameters, FLOPs and file layout.", (Checkpoint, Budget, JsonOption), ("model",)),
    "export": Command("Write a checkpoint in upstream's layout.", (Export,), ("model", "out")),
}
