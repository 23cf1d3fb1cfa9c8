# This file says what `dvc repro` runs. Its last line chooses the profile. docs/pipeline.md explains every key.

quick: &quick
  name: quick
  testset: {name: mini, depends: f5bench/assets/mini}
  judges: {asr: openai/whisper-base, speaker: ecapa_nano, fixed_voices: true, depends: f5bench/assets/ecapa_nano.safetensors}
  sweep: {nfe: [4, 8, 16], sway: [-1, 0]}
  timing: {runs: 2}
  device: auto
  training:
    tuned:
      corpus: {kind: csv, source: f5bench/assets/tuning/clips.csv, for_model: f5_nano}
      settings: {init: f5_nano, updates: 60, lr: 3e-4, batch_frames: 1600, dropout: 0, save_every: 30, sample_nfe: 4}
      depends: f5bench/assets
  systems:
    ground-truth: {model: ground-truth, depends: f5bench/assets/mini}
    resynthesis: {model: resynthesis, arch: f5_nano, depends: f5bench/assets/mini}
    f5_nano: {model: f5_nano, depends: f5bench/assets/f5_nano.safetensors}
    e2_nano: {model: e2_nano, sweep: {nfe: 16}, depends: f5bench/assets/e2_nano.safetensors}
    tuned: {model: models/quick/tuned, sweep: {nfe: 4}, depends: models/quick/tuned}

# The tables of the F5-TTS paper. It needs a GPU, 11 GB of downloads and 50 GB for audio. See docs/paper.md.
paper: &paper
  name: paper
  testset: {name: librispeech_pc, also: [seedtts_en, seedtts_zh], depends: &table f5bench/assets/published.yaml}
  judges: {metrics: [wer, sim, utmos], depends: *table}
  sweep: {nfe: [16, 32], seed: &seeds [0, 1, 2]}
  timing: {seconds: 10, model_only: true}
  device: auto
  training: {}
  systems:
    ground-truth: {model: ground-truth, depends: *table}
    resynthesis: {model: resynthesis, arch: F5TTS_Base, depends: *table}
    f5_v1: {model: F5TTS_v1_Base, depends: *table}
    f5_v0:
      model: F5TTS_Base
      extra:  # the paper's ablations of the solver and sway
        - {nfe: [16, 32], solver: [euler, midpoint], sway: [-1, -0.8], seed: *seeds}
        - {nfe: 16, solver: heun3, sway: [-1, -0.8], seed: *seeds}
        - {nfe: 32, solver: midpoint, sway: 0, seed: *seeds}
      depends: *table
    e2: {model: E2TTS_Base, sweep: {nfe: 32, solver: midpoint, sway: [-1, 0], seed: *seeds}, depends: *table}

# This trains the bundled models again. Its first stages are in recipes/dvc.yaml. See docs/bundled-models.md.
nano: &nano
  name: nano
  testset: {name: mini, depends: f5bench/assets/mini}
  judges: {fixed_voices: true, speaker: &judge models/ecapa_nano.safetensors, depends: *judge}
  sweep: {nfe: 16}
  timing: {runs: 2}
  device: auto
  training:
    f5:
      corpus: &aligned {kind: prepared, source: data/aligned, arch: f5_nano}
      settings: &recipe
        arch: f5_nano
        aligner: data/aligned/aligner.safetensors
        updates: 3600
        batch_frames: 3000
        optimiser: muon
        lr: 1.5e-3
        warmup: 100
        hold: 0.4
        dropout: 0
        least_hidden: 0.5
        drop_speech: 0.1
        drop_all: 0.15
        times: logit_normal
        validation_clips: 0
        save_every: 900
      depends: data/aligned
    e2: {corpus: *aligned, settings: {<<: *recipe, arch: e2_nano}, depends: data/aligned}
  systems:
    ground-truth: {model: ground-truth, depends: f5bench/assets/mini}
    f5: {model: models/nano/f5, depends: models/nano/f5}
    e2: {model: models/nano/e2, depends: models/nano/e2}

profile: *quick
