# A first run: generated shapes and shipped weights, so nothing is downloaded.
seed: 0
experiments:
  - name: quick
    datasets: [{name: shapes, limit: 5}]
    models: [pointnet]
    attacks: [minimal, {name: minimal, mode: add}]
