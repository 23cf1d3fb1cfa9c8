"""What changes a clip changes its key, and the published files and tested libraries add nothing to a key."""

from f5bench.systems import flow, vocoding
from tests import stand_ins
from tests.support import tiny_checkpoint


def test_a_vocoders_settings_are_in_its_identity(publish, tmp_path):
    weights, config = stand_ins.vocos_files(tmp_path)
    publish("vocos", weights, config)
    published = vocoding.vocoder_identity("vocos")
    assert set(published) == {"name", "weights"}
    vocoding.download.fetch_file("vocos").with_name(config.name).unlink()
    config.write_text(config.read_text().replace("center", "same"))
    publish("vocos", weights, config)
    assert vocoding.vocoder_identity("vocos") == published | {"padding": "same"}


def test_another_pinyin_dictionary_changes_only_the_models_that_read_it(tmp_path, monkeypatch):
    def identities(**installed):
        monkeypatch.setattr(flow, "version", installed.get)
        cards = [tiny_checkpoint(variant, tmp_path) for variant in ("v1", "nano")]
        return [flow.FlowSystem("x", info, "griffin_lim", "fp32", "cpu").identity for info in cards]

    pinyin, letters = identities(pypinyin="0.55.0", rjieba="0.2.2")
    assert not pinyin.keys() & {"pypinyin", "rjieba"}
    assert identities(pypinyin="0.56.0", rjieba="0.2.2") == [pinyin | {"pypinyin": "0.56.0"}, letters]
