# This trains the bundled models again. Its first stages are in recipes/dvc.yaml. See docs/bundled-models.md.
profile:
  name: nano
  testset:
    name: mini
  judges:
    speaker: models/ecapa_nano.safetensors
    fixed_voices: true
  sweep:
    nfe: 16
  timing:
    runs: 2
  device: auto
  training:
    f5:
      corpus:
        kind: prepared
        source: data/aligned
        arch: f5_nano
      settings:
        arch: f5_nano
        aligner: data/aligned/aligner.safetensors
        updates: 3600
        batch_frames: 3000
        optimiser: muon
        lr: 0.0015
        warmup: 100
        hold: 0.4
        dropout: 0
        least_hidden: 0.5
        drop_speech: 0.1
        drop_all: 0.15
        times: logit_normal
        validation_clips: 0
        save_every: 900
    e2:
      corpus:
        kind: prepared
        source: data/aligned
        arch: f5_nano
      settings:
        arch: e2_nano
        aligner: data/aligned/aligner.safetensors
        updates: 3600
        batch_frames: 3000
        optimiser: muon
        lr: 0.0015
        warmup: 100
        hold: 0.4
        dropout: 0
        least_hidden: 0.5
        drop_speech: 0.1
        drop_all: 0.15
        times: logit_normal
        validation_clips: 0
        save_every: 900
  systems:
    ground-truth:
      model: ground-truth
    f5:
      model: models/nano/f5
    e2:
      model: models/nano/e2
