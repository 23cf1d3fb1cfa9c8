"""A hub on loopback, and small random-weight files in the layouts of the published ones."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import torch

from f5bench.core import store
from tests.golden import inputs
from tests.support import MINI, TINY, VOCABULARY, tiny_checkpoint, upstream_weights


class Hub(BaseHTTPRequestHandler):
    """Serves `server.folder`, and notes each request in `server.requests`.

    `server.fault`, if there is one, maps a path to None, "drop", "cut" (a body that ends early), "whole" (a range is
    ignored), or the status and headers of another answer.
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).lstrip("/")
        self.server.requests.append((path, dict(self.headers)))
        self.fault = getattr(self.server, "fault", lambda _: None)(path)
        self.close_connection = self.fault in ("drop", "cut")
        if self.fault == "drop":
            return None
        if isinstance(self.fault, tuple):
            return self.answer(self.fault[0], b"", self.fault[1])
        if path.startswith("api/datasets/"):
            root = self.server.folder / path.removeprefix("api/").partition("/revision/")[0] / "resolve/main"
            files = [
                {
                    "rfilename": str(file.relative_to(root)),
                    "size": file.stat().st_size,
                    "lfs": {"sha256": store.digest(file)},
                }
                for file in sorted(root.rglob("*"))
                if file.is_file()
            ]
            return self.answer(200 if files else 404, json.dumps({"siblings": files}).encode(), {})
        if not (file := self.server.folder / path).is_file():
            return self.answer(404, b"", {})
        content, start = file.read_bytes(), int(self.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if "Range" not in self.headers or self.fault == "whole":
            return self.answer(200, content, headers)
        if start >= len(content):
            return self.answer(416, b"", headers)
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206, content[start:], headers)

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) * 3 // 4] if self.fault == "cut" else body)

    def log_message(self, *_):
        pass


def vocos_files(folder, width=16, inner=32, depth=2):
    import vocos

    parts = {
        "feature_extractor": ("feature_extractors.MelSpectrogramFeatures", {"n_mels": 100, "padding": "center"}),
        "backbone": (
            "models.VocosBackbone",
            {"input_channels": 100, "dim": width, "intermediate_dim": inner, "num_layers": depth},
        ),
        "head": ("heads.ISTFTHead", {"dim": width, "n_fft": 1024, "hop_length": 256, "padding": "center"}),
    }
    config = {name: {"class_path": f"vocos.{kind}", "init_args": values} for name, (kind, values) in parts.items()}
    store.write(folder / "config.yaml", json.dumps(config))
    torch.save(vocos.Vocos.from_hparams(str(folder / "config.yaml")).state_dict(), folder / "pytorch_model.bin")
    return folder / "pytorch_model.bin", folder / "config.yaml"


def paraformer_files(folder):
    """Made by FunASR's own `AutoModel`, so that the layout is not our reading of it."""
    from funasr import AutoModel

    block = {"attention_heads": 2, "linear_units": 16, "num_blocks": 2, "kernel_size": 11, "sanm_shfit": 0}
    config = {
        "model": "Paraformer",
        "model_conf": {"ctc_weight": 0.0, "predictor_weight": 1.0, "predictor_bias": 1, "sampling_ratio": 0.75},
        "encoder": "SANMEncoder",
        "encoder_conf": block | {"output_size": 16, "input_layer": "pe", "pos_enc_class": "SinusoidalPositionEncoder"},
        "decoder": "ParaformerSANMDecoder",
        "decoder_conf": block | {"att_layer_num": 2},
        "predictor": "CifPredictorV2",
        "predictor_conf": {"idim": 16, "threshold": 1.0, "l_order": 1, "r_order": 1, "tail_threshold": 0.45},
        "frontend": "WavFrontend",
        "frontend_conf": {"fs": 16000, "window": "hamming", "n_mels": 80, "lfr_m": 7, "lfr_n": 6},
        "tokenizer": "CharTokenizer",
        "tokenizer_conf": {"unk_symbol": "<unk>", "split_with_space": True},
    }
    store.write(folder / "config.yaml", json.dumps(config))
    store.write(folder / "tokens.json", json.dumps(["<blank>", "<s>", "</s>", *"我们一起去银行取钱你好", "<unk>"]))
    shift, scale = (f"<LearnRateCoef> 0 [ {' '.join([value] * 560)} ]" for value in ("-12.0", "0.2"))
    store.write(folder / "am.mvn", f"<Nnet>\n<AddShift> 560 560\n{shift}\n<Rescale> 560 560\n{scale}\n</Nnet>\n")
    config["tokenizer_conf"]["token_list"] = str(folder / "tokens.json")
    built, _ = AutoModel.build_model(**config, device="cpu", ncpu=torch.get_num_threads())
    torch.save(built.state_dict(), folder / "model.pt")
    return [folder / name for name in ("model.pt", "config.yaml", "tokens.json", "am.mvn")]


def saved(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)
    return path


def seedtts_folder(folder, language):
    """Two pairs. The audio is English in either case, which random weights do not mind."""
    prompt_text, text = inputs.TEXTS[language]
    rows = [f"{name}|{prompt_text}|prompt-wavs/p.wav|{text}" for name in "ab"]
    store.write(folder / language / "meta.lst", "\n".join(rows))
    if language == "zh":
        store.write(folder / "zh/hardcase.lst", f"long|{prompt_text}|prompt-wavs/p.wav|{text * 10}")
    for name, source in {"prompt-wavs/p": "john-prompt-0", "wavs/a": "john-0", "wavs/b": "john-1"}.items():
        store.write(folder / language / f"{name}.wav", (MINI / f"{source}.flac").read_bytes())


def publish_everything(publish, hub, scratch, whisper):
    """Every file that the `paper` profile reads."""
    for name, variant in {"F5TTS_v1_Base": "v1", "F5TTS_Base": "v0", "E2TTS_Base": "e2"}.items():
        sizes = {key: getattr(TINY[variant], key) for key in ("width", "depth", "text_width", "text_blocks")}
        publish(name, tiny_checkpoint(variant, scratch).path, arch=sizes)
    store.write(scratch / "vocab.txt", VOCABULARY.to_text().replace("\n", "\r\n"))
    publish("vocab", scratch / "vocab.txt")
    publish("vocos", *vocos_files(scratch / "vocos"))
    publish("funasr/paraformer-zh", *paraformer_files(scratch / "paraformer"))
    publish("Systran/faster-whisper-large-v3", whisper / "model.bin", *whisper.glob("*.json"))
    publish("wavlm_ecapa", saved({"model": upstream_weights("wavlm_ecapa")}, scratch / "wavlm_large_finetune.pth"))
    publish("utmos22_strong", saved(upstream_weights("utmos"), scratch / "utmos22_strong_step7459_v1.pt"))
    for language in ("en", "zh"):
        seedtts_folder(hub / "datasets/someone/seed/resolve/main", language)
        publish(f"seedtts_{language}", repo="someone/seed", tree=language)
    prompt_text, text = inputs.TEXTS["en"]
    store.write(scratch / "pairs.lst", f"1-2-0\t3\t{prompt_text}\t1-2-1\t4\t{text}\r\n")
    publish("librispeech_pc", scratch / "pairs.lst")
    for name, source in {"1-2-0": "john-prompt-0", "1-2-1": "john-0"}.items():
        store.write(scratch / f"corpus/LibriSpeech/test-clean/1/2/{name}.flac", (MINI / f"{source}.flac").read_bytes())
    shutil.make_archive(scratch / "test-clean", "gztar", scratch / "corpus")
    publish("librispeech_test_clean", scratch / "test-clean.tar.gz", unpack=True)


def seaco_paraformer_folder(folder):
    from funasr import AutoModel

    folder = paraformer_files(folder)[0].parent
    config = store.read_yaml(folder / "config.yaml")
    config |= {"model": "SeacoParaformer", "predictor": "CifPredictorV3", "seaco_decoder": config["decoder"]}
    config["model_conf"] |= {"inner_dim": 16, "bias_encoder_type": "lstm", "bias_encoder_bid": False}
    config["predictor_conf"] |= {"upsample_times": 3, "upsample_type": "cnn_blstm", "use_cif1_cnn": False}
    config["seaco_decoder_conf"] = config["decoder_conf"] | {"use_output_layer": False, "wo_input_layer": True}
    store.write(folder / "config.yaml", json.dumps(config))
    config["tokenizer_conf"]["token_list"] = str(folder / "tokens.json")
    built, _ = AutoModel.build_model(**config, device="cpu", ncpu=torch.get_num_threads())
    torch.save(built.state_dict(), folder / "model.pt")
    return folder
