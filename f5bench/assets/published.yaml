# Where published files live. F5BENCH_TABLE names a replacement for this file, and results then say so.
#
# repo, revision   a Hugging Face repository; without a revision, its main branch
# modelscope       the repository that F5BENCH_HUB=modelscope takes the same files from; without `repo`, the only source
# tree             instead of files: a folder of `repo`, which is then a data set; only the needed files are fetched
# url              a folder on the web, instead
# files            each name with its SHA-256, or null where none is known; the first is the main one
# bytes            the size of the main file, where it is known
# unconfirmed      the digest was seen only on a copy, so a download is checked against the hub's, and a mismatch is a warning
# unpack           the main file is an archive
# arch             for a model: where it differs from the architecture of its name, such as {depth: 18}
F5TTS_v1_Base:
  repo: SWivid/F5-TTS
  revision: &f5 84e5a410d9cead4de2f847e7c9369a6440bdfaca
  modelscope: &f5_modelscope SWivid/F5-TTS_Emilia-ZH-EN
  bytes: 1348435761
  files:
    F5TTS_v1_Base/model_1250000.safetensors: 670900fd14e6c458b95da6e9ed317cdb20dbaf7a1c02ac06a05475a9d32b6a38
F5TTS_Base:
  repo: SWivid/F5-TTS
  revision: *f5
  modelscope: *f5_modelscope
  bytes: 1348645281
  files:
    F5TTS_Base/model_1200000.safetensors: 4180310f91d592cee4bc14998cd37c781f779cf105e8ca8744d9bd48ca7046ae
F5TTS_Base_bigvgan:
  repo: SWivid/F5-TTS
  revision: *f5
  modelscope: *f5_modelscope
  unconfirmed: true
  files:
    F5TTS_Base_bigvgan/model_1250000.pt: bdab3e92fc2b77447aa8c46aac77531d970822b191ca198e5ab94aef99265df9
E2TTS_Base:
  repo: SWivid/E2-TTS
  modelscope: SWivid/E2-TTS_Emilia-ZH-EN
  unconfirmed: true
  files:
    E2TTS_Base/model_1200000.safetensors: 8a813cd26fd21b298734eece9474bfea842a585adff98d2bb89fd384b1c00ac7
vocab:
  repo: SWivid/F5-TTS
  revision: *f5
  modelscope: *f5_modelscope
  bytes: 13800
  files:
    F5TTS_v1_Base/vocab.txt: 2a05f992e00af9b0bd3800a8d23e78d520dbd705284ed2eedb5f4bd29398fa3c
vocos:
  repo: charactr/vocos-mel-24khz
  revision: 0feb3fdd929bcd6649e0e7c5a688cf7dd012ef21
  bytes: 54365991
  files:
    pytorch_model.bin: 97ec976ad1fd67a33ab2682d29c0ac7df85234fae875aefcc5fb215681a91b2a
    config.yaml: da9033922f969a47f0c160010226919e59f27761fd5066f3828d46de6650b0fc
bigvgan:
  repo: nvidia/bigvgan_v2_24khz_100band_256x
  revision: c329ede9e9bbc100ddf5c91e2330a61921262370
  bytes: 450088331
  files:
    bigvgan_generator.pt: 6f9c5715550c9d0f11159ceb8935638da5aeb19e27d1e63677632df095e376f5
    config.json: d77e2c96583ca2296ac112a56ec7cc6bd5da4bf7681ceff18448bedc4fcf6512
Systran/faster-whisper-large-v3:
  repo: Systran/faster-whisper-large-v3
  revision: edaa852ec7e145841d8ffdb056a99866b5f0a478
  modelscope: Systran/faster-whisper-large-v3
  bytes: 3087284237
  files:
    model.bin: 69f74147e3334731bc3a76048724833325d2ec74642fb52620eda87352e3d4f1
    config.json: a9306624f5ec14270a014b647e5c316b6e03a662c369758d1b90697a7b0655b9
    preprocessor_config.json: 7ccc62c6f2765af1f3b46c00c9b5894426835a05021c8b9c01eecb6dfb542711
    tokenizer.json: 6d8cbd7cd0d8d5815e478dac67b85a26bbe77c1f5e0c6d76d1ce2abc0e5f21ca
    vocabulary.json: c69260f2ab26d659b7c398f9a2b2b48ed0df16c3b47d7326782fd9cba71690c1
openai/whisper-large-v3:
  repo: openai/whisper-large-v3
  revision: 06f233fe06e710322aca913c1bc4249a0d71fce1
  bytes: 3087130976
  files:
    model.safetensors: a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95
    config.json: null
    generation_config.json: null
    preprocessor_config.json: null
    tokenizer.json: null
    tokenizer_config.json: null
funasr/paraformer-zh:
  repo: funasr/paraformer-zh
  revision: d7811ee3ac581fbcfdeb37c98c6ba674028433dc
  modelscope: iic/speech_paraformer-large_asr_nat-zh-cn-16k-common-vocab8404-pytorch
  bytes: 880502012
  files:
    model.pt: 5bba782a5e9196166233b9ab12ba04cadff9ef9212b4ff6153ed9290ff679025
    config.yaml: null
    tokens.json: null
    am.mvn: null
# What the papers' scripts load when they ask FunASR for `paraformer-zh`.
seaco_paraformer:
  modelscope: iic/speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch
  bytes: 989763045
  files:
    model.pt: 3d491689244ec5dfbf9170ef3827c358aa10f1f20e42a7c59e15e688647946d1
    config.yaml: null
    tokens.json: 2b20c2b12572d682afff84ce1c8d560f67b8b32a4c1f21567411d141ed352127
    am.mvn: 29b3c740a2c0cfc6b308126d31d7f265fa2be74f3bb095cd2f143ea970896ae5
wavlm_ecapa:
  repo: bezzam/wavlm_large_finetune_seed_tts_eval
  revision: f127f699a44abb1c6e05f03522bd1b8c48be3184
  bytes: 1301926579
  files:
    wavlm_large_finetune.pth: 51f07e3b94d9e0262a6a675ef5a087be3dd09e8c62e9d886827f44f82fe7f94b
speechbrain_ecapa:
  repo: speechbrain/spkrec-ecapa-voxceleb
  revision: 0f99f2d0ebe89ac095bcc5903c4dd8f72b367286
  bytes: 83316686
  files:
    embedding_model.ckpt: 0575cb64845e6b9a10db9bcb74d5ac32b326b8dc90352671d345e2ee3d0126a2
utmos22_strong:
  url: https://github.com/tarepan/SpeechMOS/releases/download/v1.0.0
  bytes: 411179119
  files:
    utmos22_strong_step7459_v1.pt: 38aa51ab79e2a4e09a1449758a4b37e9cbb2e8235a49662a732d33a9ba1e9bff
librispeech_pc:
  url: https://raw.githubusercontent.com/SWivid/F5-TTS/2ae2c9b/data
  files:
    librispeech_pc_test_clean_cross_sentence.lst: 09811d521effa4eeb1da655f7379de97343b2f5ea86d829ec7ccb8656758a10f
librispeech_test_clean:
  url: https://www.openslr.org/resources/12
  unpack: true
  bytes: 346663984
  files:
    test-clean.tar.gz: 39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23
# Seed-TTS publishes its sets as one archive on Google Drive, with no digest. This is a file-by-file mirror.
seedtts_en:
  repo: &seed zhaochenyang20/seed-tts-eval
  revision: &seed_revision 8f5e1aa2a35d42f42e940074c1983358b9491f89
  tree: en
seedtts_zh:
  repo: *seed
  revision: *seed_revision
  tree: zh
minimax_text:
  repo: &minimax MiniMaxAI/TTS-Multilingual-Test-Set
  revision: &minimax_revision cb416f0ac3658da0577e97873065e19fe6488917
  tree: text
minimax_speaker:
  repo: *minimax
  revision: *minimax_revision
  tree: speaker
# What the bundled models learn from.
librispeech_dev_clean:
  url: https://www.openslr.org/resources/12
  unpack: true
  files:
    dev-clean.tar.gz: 76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3
librispeech_train_clean_5:
  url: https://www.openslr.org/resources/31
  unpack: true
  files:
    train-clean-5.tar.gz: null
an4:
  url: https://github.com/cmusphinx/an4/archive
  unpack: true
  files:
    b567d132f43304e70a2b2eca6077f22255311812.tar.gz: null
