"""Every command's arguments. Their defaults and checks are those of `f5bench.config`."""

from argparse import SUPPRESS, ArgumentParser

from f5bench.core import COMPILING, PRECISIONS, PROTOCOLS, SCHEDULES, SOLVER_STAGES, Json

_REPEATED = ("--model", "--audio", "--overlap", "--also")
_FLAGS = {"--json", "--model-only", "--resume", "--recompute", "--gate", "--remove-silence", "--allow-missing"}
_FLAGS |= {"--fixed-voices"}

# Each option with its placeholder and help.
_CASES = {
    "--testset": ("NAME_OR_LIST", "librispeech_pc, seedtts_en, seedtts_zh, seedtts_hard, mini, or a list's path"),
    "--also": ("NAME_OR_LIST", "another test set, with a leaderboard of its own; may be repeated"),
    "--data-root": ("DIR", "the folder that holds LibriSpeech/, en/ or zh/, or that a list's paths start from"),
    "--lang": ("en|zh", "default: found from the text"),
    "--limit": ("N", "only the first N cases"),
}
_CHECKPOINT = {
    "--arch": ("NAME", "the architecture of a checkpoint that does not state it, such as F5TTS_v1_Base"),
    "--vocab": ("FILE", "default: vocab.txt beside the checkpoint, or else the published one"),
    "--weights": ("ema|live", "default: the EMA where the checkpoint has one"),
}
_MODELS = {
    "--model": ("NAME_OR_FILE", "a model, a checkpoint, a training run, ground-truth or resynthesis; may be repeated"),
    **_CHECKPOINT,
    "--vocoder": ("vocos|bigvgan|griffin_lim", "default: the model's own"),
    "--precision": ("|".join(PRECISIONS), "auto is fp16 on a GPU, and bf16 on a CPU that has it"),
    "--compile": ("|".join(COMPILING), "auto compiles on a CPU, where that repays the wait"),
    "--device": ("auto|cpu|cuda[:N]", "default: auto"),
}
_SWEEP = {
    "--nfe": ("8,16", "steps; default 32"),
    "--sway": ("S", "default -1; write a list as --sway=-1,0"),
    "--cfg": ("2", "guidance strength"),
    "--solver": ("|".join(SOLVER_STAGES), "default euler"),
    "--schedule": ("|".join(SCHEDULES), "default uniform"),
    "--speed": ("1", "speaking rate"),
    "--seed": ("0,1", "default 0"),
}
_AUDIO = {"--audio": ("DIR", "score the <id>.wav files in this folder; may be repeated")}
_JUDGES = {
    "--metrics": ("wer,sim,utmos,dnsmos", "default: wer,sim"),
    "--asr": ("HUB_ID_OR_DIR", "default: Whisper large-v3, Paraformer for Mandarin, or openai/whisper-base for mini"),
    "--speaker": ("NAME", "wavlm_ecapa (the default), speechbrain_ecapa, or ecapa_nano (the default for mini)"),
    "--protocol": ("|".join(PROTOCOLS), "how Whisper is run and text is normalised; default f5"),
    "--allow-missing": ("", "count a case that has no clip as a failure, and mark the result"),
    "--fixed-voices": ("", "make claims about these speakers only, and not about new ones"),
}
_TIMING = {
    "--prompt-seconds": ("S", "default 3.5"),
    "--seconds": ("S", "of generated speech; default 10"),
    "--runs": ("N", "after the warm-up; default 3"),
    "--model-only": ("", "load no vocoder"),
}
_CORPUS = {
    "--corpus": (
        "KIND",
        "csv, ljspeech, librispeech, libritts, emilia, emilia_webdataset, wenetspeech4tts or prepared",
    ),
    "--source": ("PATH", "the corpus's CSV file or folder"),
    "--for-model": ("NAME_OR_FILE", "use this model's tokeniser, and extend its vocabulary"),
    "--arch": ("NAME", "use this architecture's tokeniser; default F5TTS_v1_Base"),
    "--vocab": ("FILE", "extend this vocabulary"),
    "--overlap": ("NAME_OR_LIST", "also look for this test set's texts and speakers; may be repeated"),
}
_TRAINING = {
    "--data": ("DIR", "a corpus from `f5bench prepare`"),
    "--updates": ("N", "the length of the whole run"),
    "--init": ("NAME_OR_FILE", "start from these weights, with a new schedule"),
    "--init-weights": ("ema|live", "default: the EMA"),
    "--init-vocab": ("FILE", "the vocabulary of an upstream checkpoint, unless it is beside it or the published one"),
    "--resume": ("", "continue the run in --out, or start it if there is none"),
    "--arch": ("NAME", "the architecture of a new model, or of an --init that does not state it"),
    "--vocab": ("FILE", "default: the corpus's vocab.txt"),
    "--batch-frames": ("N", "padded frames in a batch, per process; default 3200"),
    "--batch-samples": ("N", "clips in a batch, instead"),
    "--accumulate": ("N", "batches in an update"),
    "--optimiser": ("adamw|adamw8bit|muon", "default adamw"),
    "--lr": ("RATE", "default 1e-5 with --init, and otherwise 7.5e-5"),
    "--precision": ("auto|fp32|fp16|bf16", "auto is bf16 where the device has it"),
    "--recompute": ("", "activation checkpointing"),
    "--save-every": ("N", "default 5000"),
    "--keep": ("N", "checkpoints to keep; default all"),
    "--logger": ("tensorboard|wandb", "beside log.jsonl"),
    **dict.fromkeys(
        (
            *("--warmup", "--hold", "--clip", "--ema", "--dropout", "--least-hidden", "--drop-speech", "--drop-all"),
            *("--times", "--aligner", "--validation-clips", "--sample-nfe", "--workers", "--device", "--seed"),
        ),
        ("VALUE", "see docs/training.md"),
    ),
}
_SPEAKING = (
    _MODELS
    | {"--model": ("NAME_OR_FILE", "a model, a checkpoint or a training run; default f5_nano")}
    | _SWEEP
    | {"--nfe": ("N", "steps; default 32"), "--sway": ("S", "default -1"), "--seed": ("N", "default 0")}
    | {
        "--asr": ("HUB_ID_OR_DIR", "transcribes what has no text; default openai/whisper-base, or -small for zh"),
        "--lang": ("en|zh", "of what is transcribed; default: that of the text"),
    }
)
_VOICES = {
    "--ref-audio": ("FILE", "a clip of the voice, which is then called main"),
    "--ref-text": ("TEXT", "what the clip says; default: it is transcribed"),
    "--config": ("FILE", "one of upstream's TOML files, which may name several voices"),
}
_ADDRESS = {"--host": ("ADDRESS", "default 127.0.0.1"), "--port": ("N", "default 8000, or 7860 for ui")}
_OUT = {"--out": ("DIR", "where everything is kept; for a test set, data/eval/<its name> by default")}
_JSON = {"--json": ("", "print JSON alone")}
_PARAMS = {"--params": ("FILE", "take every setting from this file's profile, as DVC's stages do")}
_ONE = {"--name": ("NAME", "with --params: only this system or trained model")}
_EVALUATION = _CASES | _MODELS | _AUDIO | _SWEEP | _JUDGES | _OUT

_COMMANDS = {
    "eval": ("evaluation", "prepare, synthesise, score and report in one go", _EVALUATION | _JSON),
    "init": ("project", "write the DVC pipeline into a folder", {"folder": ("[DIR]", "default: the working folder")}),
    "doctor": ("evaluation", "try all that an evaluation needs, on one clip", _EVALUATION | _PARAMS),
    "prepare": (
        "preparation",
        "check a test set, or index a training corpus",
        _CASES | _CORPUS | _OUT | _PARAMS | _ONE,
    ),
    "download": ("evaluation", "fetch the published files that an evaluation needs", _EVALUATION | _PARAMS),
    "train": ("training", "train or fine-tune a model", _TRAINING | _OUT | _PARAMS | _ONE),
    "synth": ("evaluation", "synthesise a test set", _EVALUATION | _PARAMS | _ONE),
    "score": ("evaluation", "judge synthesised clips", _EVALUATION | _PARAMS | _JSON),
    "report": ("evaluation", "write the leaderboard of stored scores", _OUT | _PARAMS | _JSON),
    "remove": (
        "evaluation",
        "take a result off a folder's leaderboard",
        {"label": ("LABEL", "a system's name on the leaderboard, or one of its rows, such as 'f5_nano nfe 16'")} | _OUT,
    ),
    "compare": (
        "comparison",
        "the paired difference between two results",
        {
            "a": ("A", "the --out folder of the baseline"),
            "b": ("B", "the --out folder of the candidate"),
            "--pick-a": ("LABEL", "which result of A, where it has several, such as 'f5_nano nfe 16'"),
            "--pick-b": ("LABEL", "which result of B"),
            "--gate": ("", "exit with 1 unless B is shown to be no worse than A, within the margins"),
            "--margin": ("wer=1,sim=0.01", "in each metric's own units; WER is in points"),
            "--fixed-voices": _JUDGES["--fixed-voices"],
        }
        | _JSON,
    ),
    "rtf": ("evaluation", "time one utterance", _MODELS | _SWEEP | _TIMING | _PARAMS | _ONE | _JSON),
    "say": (
        "speaking",
        "say a text of any length",
        {
            "--text": ("TEXT", "[name] changes the voice"),
            "--text-file": ("FILE", "instead of --text"),
            "--out": ("FILE", "a .wav"),
            "--voice": ("NAME", "ljspeech (the default), john, cori, or one of --config"),
            **_VOICES,
            "--seconds": ("S", "make the speech last this long"),
            "--cross-fade": ("S", "between pieces; default 0.15"),
            "--remove-silence": ("", "shorten pauses to half a second"),
            "--spectrogram": ("FILE", "also draw a PNG"),
        }
        | _SPEAKING,
    ),
    "edit": (
        "speaking",
        "replace words in a recording",
        {
            "recording": ("RECORDING", "of up to 40 s"),
            "--text": ("TEXT", "what it says; default: it is transcribed"),
            "--new-text": ("TEXT", "all that it should say"),
            "--spans": ("1.2-1.6,3-3.5", "the seconds to replace; default: found by aligning English text"),
            "--out": ("FILE", "a .wav, .flac or .aiff"),
        }
        | {key: value for key, value in _SPEAKING.items() if key != "--speed"},
    ),
    "serve": ("speaking", "stream speech, as OpenAI's speech endpoint does", _ADDRESS | _VOICES | _SPEAKING),
    "ui": (
        "speaking",
        "a page to compare models by ear, edit and fine-tune",
        _ADDRESS
        | {key: _SPEAKING[key] for key in ("--arch", "--vocab", "--precision", "--device", "--lang")}
        | {"--model": ("NAME_OR_FILE", "offer this beside the named models; may be repeated")}
        | {key: _JUDGES[key] for key in ("--metrics", "--asr", "--speaker")},
    ),
    "wer": (
        "transcripts",
        "score transcripts, with no model",
        {"file": ("FILE", "JSONL rows of lang, reference and hypothesis"), "--protocol": _JUDGES["--protocol"]} | _JSON,
    ),
    "info": (
        "models",
        "a model's parameters, FLOPs and layout",
        {"model": ("MODEL", "an architecture, a model's name or a checkpoint")}
        | _CHECKPOINT
        | {
            "--updates": ("N", "with --hours or --data: say how many epochs this is"),
            "--hours": ("H", "the length of the corpus"),
            "--data": _TRAINING["--data"],
            "--batch-frames": ("N", "frames in an update, over all processes; default 307200, as in the paper"),
        }
        | _JSON,
    ),
    "export": (
        "models",
        "write a checkpoint in upstream's layout",
        {"model": ("MODEL", "a checkpoint"), "out": ("DIR", "gets model.safetensors and vocab.txt")} | _CHECKPOINT,
    ),
}


def parse(words: list[str]) -> Json:
    parser = ArgumentParser("f5bench", description="Evaluate F5-TTS and E2-TTS: WER, speaker similarity and speed.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary, options) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        command.set_defaults(handler=(module, f"{name}_command"))
        for option, (placeholder, text) in options.items():
            if option in _FLAGS:
                command.add_argument(option, action="store_true", help=text)
            elif placeholder == "[DIR]":
                command.add_argument(option, nargs="?", metavar="DIR", help=text)
            else:
                repeated = option in _REPEATED and name not in ("say", "edit", "serve")
                command.add_argument(option, action="append" if repeated else "store", metavar=placeholder, help=text)
    arguments, unknown = parser.parse_known_args(words)
    if unknown:  # the command's own usage lists its options
        commands.choices[arguments.handler[1].removesuffix("_command")].error(f"unknown here: {' '.join(unknown)}")
    return vars(arguments)
