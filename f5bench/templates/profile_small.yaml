# A small experiment to start from: one bundled model at one setting. The manual's page on the pipeline explains each key.
# Try: dvc exp run -S profile.sweep.nfe=4
profile:
  name: quick
  testset:
    name: mini
  judges:
    asr: openai/whisper-base
    speaker: ecapa_nano
    fixed_voices: true
  sweep:
    nfe: 8
    sway: -1
  timing:
    runs: 2
  device: auto
  training: {}
  systems:
    ground-truth:
      model: ground-truth
    f5_nano:
      model: f5_nano
