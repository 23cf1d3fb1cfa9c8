# The bundled models on the bundled test set, with a sweep and a short fine-tuning. docs/pipeline.md explains each key.
profile:
  name: quick
  testset:
    name: mini
  judges:
    asr: openai/whisper-base
    speaker: ecapa_nano
    fixed_voices: true
  sweep:
    nfe: [4, 8, 16]
    sway: [-1, 0]
  timing:
    runs: 2
  device: auto
  training:
    tuned:
      corpus:
        kind: csv
        source: f5bench/assets/tuning/clips.csv
        for_model: f5_nano
      settings:
        init: f5_nano
        updates: 60
        lr: 0.0003
        batch_frames: 1600
        dropout: 0
        save_every: 30
        sample_nfe: 4
  systems:
    ground-truth:
      model: ground-truth
    resynthesis:
      model: resynthesis
      arch: f5_nano
    f5_nano:
      model: f5_nano
    e2_nano:
      model: e2_nano
      sweep:
        nfe: 16
    tuned:
      model: models/quick/tuned
      sweep:
        nfe: 4
