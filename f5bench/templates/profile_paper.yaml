# The tables of the F5-TTS paper. It needs a GPU, 11 GB of downloads and 50 GB for audio. See docs/paper.md.
profile:
  name: paper
  testset:
    name: librispeech_pc
    also: [seedtts_en, seedtts_zh]
  judges:
    metrics: [wer, sim, utmos]
  sweep:
    nfe: [16, 32]
    seed: [0, 1, 2]
  timing:
    seconds: 10
    model_only: true
  device: auto
  training: {}
  systems:
    ground-truth:
      model: ground-truth
    resynthesis:
      model: resynthesis
      arch: F5TTS_Base
    f5_v1:
      model: F5TTS_v1_Base
    f5_v0:
      model: F5TTS_Base
      extra:  # the paper's ablations of the solver and sway
      - nfe: [16, 32]
        solver: [euler, midpoint]
        sway: [-1, -0.8]
        seed: [0, 1, 2]
      - nfe: 16
        solver: heun3
        sway: [-1, -0.8]
        seed: [0, 1, 2]
      - nfe: 32
        solver: midpoint
        sway: 0
        seed: [0, 1, 2]
    e2:
      model: E2TTS_Base
      sweep:
        nfe: 32
        solver: midpoint
        sway: [-1, 0]
        seed: [0, 1, 2]
