experiments:
  - name: example
    datasets: [eggs]
    models: [ruler]
    attacks: [nudge]
    defenses: [none, clamp]
    threat: {points: 4, radius: 0.1}
    metrics: [drift]
