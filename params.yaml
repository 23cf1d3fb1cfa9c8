# What `dvc repro` runs. The last line chooses the profile; docs/pipeline.md explains every key.

quick: &quick
  name: quick
  testset: {name: mini, depends: f5bench/assets/mini}
  judges: {asr: openai/whisper-base, speaker: ecapa_nano, depends: f5bench/assets/ecapa_nano.safetensors}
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
    tuned: {model: models/quick/tuned, sweep: {nfe: 4}, depends: models/quick/tuned}

profile: *quick
