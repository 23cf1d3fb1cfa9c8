# The stages follow the profile that params.yaml chooses. Their outputs persist: a stage that is run again, after a
# kill or a change, finds finished work by its fingerprint and does only the rest.
stages:
  download:
    cmd:
      - f5bench download --params params.yaml
      - f5bench doctor --params params.yaml
    params: [profile.testset, profile.judges, profile.systems, profile.device]
    deps: [.f5bench/assets/published.yaml, "${profile.judges.depends}"]
    outs:
      - models/${profile.name}/downloads.json: {cache: false}

  prepare:
    cmd: f5bench prepare --params params.yaml
    params: [profile.testset]
    deps: ["${profile.testset.depends}", "models/${profile.name}/downloads.json", .f5bench/testsets]
    outs:
      - data/${profile.name}/testset.json: {cache: false}

  corpus:
    foreach: ${profile.training}
    do:
      cmd: f5bench prepare --params params.yaml --name ${key}
      params: ["profile.training.${key}.corpus"]
      deps: ["${item.depends}"]
      outs:
        - data/${profile.name}/corpora/${key}: {cache: false, persist: true}

  train:
    foreach: ${profile.training}
    do:
      cmd: f5bench train --params params.yaml --name ${key}
      params: ["profile.training.${key}.settings"]
      deps: ["data/${profile.name}/corpora/${key}", "${item.depends}"]
      outs:
        - models/${profile.name}/${key}: {cache: false, persist: true}

  synth:
    foreach: ${profile.systems}
    do:
      cmd: f5bench synth --params params.yaml --name ${key}
      params: ["profile.systems.${key}", profile.sweep, profile.device]
      deps:
        - data/${profile.name}/testset.json
        - models/${profile.name}/downloads.json
        - ${item.depends}
        - .f5bench/model
        - .f5bench/systems
        - .f5bench/synth.py
      outs:
        - data/${profile.name}/audio/${key}: {cache: false, persist: true}

  score:
    cmd: f5bench score --params params.yaml
    params: [profile.judges, profile.systems, profile.sweep, profile.device]
    deps:
      - data/${profile.name}/testset.json
      - data/${profile.name}/audio
      - ${profile.judges.depends}
      - .f5bench/metrics
      - .f5bench/report
      - .f5bench/score.py
    outs:
      - data/${profile.name}/scores: {cache: false, persist: true}

  rtf:
    cmd: f5bench rtf --params params.yaml
    params: [profile.timing, profile.systems, profile.sweep, profile.device]
    deps: ["data/${profile.name}/audio", .f5bench/model, .f5bench/timing.py]
    outs:
      - data/${profile.name}/timing: {cache: false, persist: true}

  report:
    cmd: f5bench report --params params.yaml
    deps: ["data/${profile.name}/scores", "data/${profile.name}/timing", .f5bench/report]
    outs:
      - reports/${profile.name}/leaderboard.md: {cache: false}
      - reports/${profile.name}/leaderboard.json: {cache: false}
      - reports/${profile.name}/leaderboard.csv: {cache: false}
      - reports/${profile.name}/leaderboard.tex: {cache: false}
      - reports/${profile.name}/plots: {cache: false, persist: true}
      - data/${profile.name}/listen.html: {cache: false}
    metrics:
      - reports/${profile.name}/metrics.json: {cache: false}

plots:
  - reports/${profile.name}/plots
