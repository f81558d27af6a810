# The evaluation that we recommend for any model:
#
#   pcrobust run standard --model '{name: module, factory: "net.py:Net", weights: net.pth}' \
#                         --dataset '{name: files, path: data}'
#
# An experiment never changes under its name. A new threat or attack version gets new names.
seed: 0
experiments:
  - name: v2-move
    datasets: &datasets [{name: modelnet40, limit: 200}]
    models: &models [pointnet]
    threat: {mode: move, points: 10, radius: 0.1, bound: hausdorff}
    attacks:
      - &frontier {label: frontier, name: frontier, version: 3, effort: 1, steps: 48, searches: 3}
      - {label: random_search, name: random_search, version: 2, queries: 500}
  - name: v2-add
    datasets: *datasets
    models: *models
    threat: {mode: add, points: 10, radius: 0.1, bound: hausdorff}
    attacks: [*frontier]
  - name: v2-drop
    datasets: *datasets
    models: *models
    threat: {mode: drop, points: 50, radius: 0.1, bound: hausdorff}
    attacks: [*frontier]
