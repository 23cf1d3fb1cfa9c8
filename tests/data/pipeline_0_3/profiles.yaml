# What `dvc repro` runs. The last line chooses the profile; docs/pipeline.md explains every key.

quick: &quick
  name: quick
  testset: {name: mini, depends: .f5bench/assets/mini}
  judges: {asr: openai/whisper-base, speaker: ecapa_nano, depends: .f5bench/assets/ecapa_nano.safetensors}
  sweep: {nfe: [4, 8, 16], sway: [-1, 0]}
  timing: {runs: 2}
  device: auto
  training:
    tuned:
      corpus: {kind: csv, source: .f5bench/assets/tuning/clips.csv, for_model: f5_nano}
      settings: {init: f5_nano, updates: 60, lr: 3e-4, batch_frames: 1600, dropout: 0, save_every: 30, sample_nfe: 4}
      depends: .f5bench/assets
  systems:
    ground-truth: {model: ground-truth, depends: .f5bench/assets/mini}
    resynthesis: {model: resynthesis, arch: f5_nano, depends: .f5bench/assets/mini}
    f5_nano: {model: f5_nano, depends: .f5bench/assets/f5_nano.safetensors}
    e2_nano: {model: e2_nano, sweep: {nfe: 16}, depends: .f5bench/assets/e2_nano.safetensors}
    tuned: {model: models/quick/tuned, sweep: {nfe: 4}, depends: models/quick/tuned}

# The tables of the F5-TTS paper; see docs/paper.md. Needs a GPU, and about 11 GB of downloads.
paper: &paper
  name: paper
  testset: {name: librispeech_pc, also: [seedtts_en, seedtts_zh], depends: &table .f5bench/assets/published.yaml}
  judges: {metrics: [wer, sim, utmos], depends: *table}
  sweep: {nfe: [16, 32], seed: &seeds [0, 1, 2]}
  timing: {seconds: 10, model_only: true}
  device: auto  # `cuda` puts Whisper on the GPU as well, which you will want
  training: {}
  systems:
    ground-truth: {model: ground-truth, depends: *table}
    resynthesis: {model: resynthesis, arch: F5TTS_Base, depends: *table}
    f5_v1: {model: F5TTS_v1_Base, depends: *table}
    f5_v0:
      model: F5TTS_Base
      extra:  # the ablations
        - {nfe: [16, 32], solver: [euler, midpoint], sway: [-1, -0.8], seed: *seeds}
        - {nfe: 16, solver: heun3, sway: [-1, -0.8], seed: *seeds}
        - {nfe: 32, solver: midpoint, sway: 0, seed: *seeds}
      depends: *table
    e2: {model: E2TTS_Base, sweep: {nfe: 32, solver: midpoint, sway: [-1, 0], seed: *seeds}, depends: *table}

profile: *quick
