# The stages follow the profile in params.yaml. `watch` writes a small file for each stage, which changes when the
# stage's settings, the files that it reads, or f5bench's code change. DVC keeps the outputs marked `persist` when it
# repeats a stage. So after an interruption or a change, the stage reuses its finished work and does only the rest.
stages:
  watch:
    cmd: f5bench watch --params params.yaml
    always_changed: true
    params: [profile]
    # If a stage of your own makes a file that the profile names, list that file here under `deps`.
    outs:
      - data/${profile.name}/watched: {cache: false}

  download:
    cmd:
      - f5bench download --params params.yaml
      - f5bench doctor --params params.yaml
    deps: ["data/${profile.name}/watched/download.json"]
    outs:
      - models/${profile.name}/downloads.json: {cache: false}

  prepare:
    cmd: f5bench prepare --params params.yaml
    deps: ["data/${profile.name}/watched/prepare.json", "models/${profile.name}/downloads.json"]
    outs:
      - data/${profile.name}/testset.json: {cache: false}

  corpus:
    foreach: ${profile.training}
    do:
      cmd: f5bench prepare --params params.yaml --name ${key}
      deps: ["data/${profile.name}/watched/corpus-${key}.json"]
      outs:
        - data/${profile.name}/corpora/${key}: {cache: false, persist: true}

  train:
    foreach: ${profile.training}
    do:
      cmd: f5bench train --params params.yaml --name ${key}
      deps: ["data/${profile.name}/watched/train-${key}.json", "data/${profile.name}/corpora/${key}"]
      outs:
        - models/${profile.name}/${key}: {cache: false, persist: true}

  # This runs after all training, and records for each system the trained models that it reads.
  trained:
    cmd: f5bench watch --params params.yaml --trained
    params: [profile.systems, profile.training]
    deps: ["models/${profile.name}"]
    outs:
      - data/${profile.name}/trained: {cache: false}

  synth:
    foreach: ${profile.systems}
    do:
      cmd: f5bench synth --params params.yaml --name ${key}
      deps:
        - data/${profile.name}/watched/synth-${key}.json
        - data/${profile.name}/trained/${key}.json
        - models/${profile.name}/downloads.json
      outs:
        - data/${profile.name}/audio/${key}: {cache: false, persist: true}

  score:
    cmd: f5bench score --params params.yaml
    deps:
      - data/${profile.name}/watched/score.json
      - data/${profile.name}/testset.json
      - data/${profile.name}/audio
      - models/${profile.name}/downloads.json
    outs:
      - data/${profile.name}/scores: {cache: false, persist: true}

  rtf:
    cmd: f5bench rtf --params params.yaml
    deps:
      - data/${profile.name}/watched/rtf.json
      - data/${profile.name}/trained
      - models/${profile.name}/downloads.json
    outs:
      - data/${profile.name}/timing: {cache: false, persist: true}

  report:
    cmd: f5bench report --params params.yaml
    deps:
      - data/${profile.name}/watched/report.json
      - data/${profile.name}/scores
      - data/${profile.name}/timing
    outs:
      - reports/${profile.name}/leaderboard.md: {cache: false}
      - reports/${profile.name}/leaderboard.json: {cache: false}
      - reports/${profile.name}/leaderboard.csv: {cache: false}
      - reports/${profile.name}/leaderboard.tex: {cache: false}
      - reports/${profile.name}/table.md: {cache: false}
      - reports/${profile.name}/table.tex: {cache: false}
      - reports/${profile.name}/plots: {cache: false, persist: true}
      - data/${profile.name}/listen.html: {cache: false}
    metrics:
      - reports/${profile.name}/metrics.json: {cache: false}

plots:
  - reports/${profile.name}/plots
