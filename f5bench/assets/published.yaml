# Where published files live. F5BENCH_TABLE names a replacement for this file, and results then say so.
#
# repo, revision   a Hugging Face repository; without a revision, its main branch
# url              a folder on the web, instead
# files            each name with its SHA-256, or null where none is known; the first is the main one
# unconfirmed      the digest was seen only on a copy, so a mismatch is a warning
# unpack           the main file is an archive
F5TTS_v1_Base:
  repo: SWivid/F5-TTS
  revision: &f5 84e5a410d9cead4de2f847e7c9369a6440bdfaca
  files:
    F5TTS_v1_Base/model_1250000.safetensors: 670900fd14e6c458b95da6e9ed317cdb20dbaf7a1c02ac06a05475a9d32b6a38
F5TTS_Base:
  repo: SWivid/F5-TTS
  revision: *f5
  files:
    F5TTS_Base/model_1200000.safetensors: 4180310f91d592cee4bc14998cd37c781f779cf105e8ca8744d9bd48ca7046ae
F5TTS_Base_bigvgan:
  repo: SWivid/F5-TTS
  revision: *f5
  unconfirmed: true
  files:
    F5TTS_Base_bigvgan/model_1250000.pt: bdab3e92fc2b77447aa8c46aac77531d970822b191ca198e5ab94aef99265df9
E2TTS_Base:
  repo: SWivid/E2-TTS
  unconfirmed: true
  files:
    E2TTS_Base/model_1200000.safetensors: 8a813cd26fd21b298734eece9474bfea842a585adff98d2bb89fd384b1c00ac7
vocab:
  repo: SWivid/F5-TTS
  revision: *f5
  files:
    F5TTS_v1_Base/vocab.txt: 2a05f992e00af9b0bd3800a8d23e78d520dbd705284ed2eedb5f4bd29398fa3c
vocos:
  repo: charactr/vocos-mel-24khz
  revision: 0feb3fdd929bcd6649e0e7c5a688cf7dd012ef21
  files:
    pytorch_model.bin: 97ec976ad1fd67a33ab2682d29c0ac7df85234fae875aefcc5fb215681a91b2a
    config.yaml: null
Systran/faster-whisper-large-v3:
  repo: Systran/faster-whisper-large-v3
  revision: edaa852ec7e145841d8ffdb056a99866b5f0a478
  files:
    model.bin: 69f74147e3334731bc3a76048724833325d2ec74642fb52620eda87352e3d4f1
    config.json: null
    preprocessor_config.json: null
    tokenizer.json: null
    vocabulary.json: null
wavlm_ecapa:
  repo: bezzam/wavlm_large_finetune_seed_tts_eval
  files:
    wavlm_large_finetune.pth: 51f07e3b94d9e0262a6a675ef5a087be3dd09e8c62e9d886827f44f82fe7f94b
librispeech_pc:
  url: https://raw.githubusercontent.com/SWivid/F5-TTS/2ae2c9b/data
  files:
    librispeech_pc_test_clean_cross_sentence.lst: 09811d521effa4eeb1da655f7379de97343b2f5ea86d829ec7ccb8656758a10f
librispeech_test_clean:
  url: https://www.openslr.org/resources/12
  unpack: true
  files:
    test-clean.tar.gz: 39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23
