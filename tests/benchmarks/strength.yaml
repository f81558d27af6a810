# The strength of frontier and random_search, as docs/measurements.md reports it.
experiments:
  - name: against-minimal
    datasets: &many [{name: modelnet40, limit: 200}]
    models: [pointnet]
    attacks:
      - &minimal {name: minimal, keep: last}
      - {name: minimal, keep: last, mode: add}
      - {name: frontier, points: 9}
      - {name: frontier, mode: add, points: 9}
      - {name: frontier, mode: add, points: 9, searches: 6}
  - name: plain-module
    datasets: *many
    models: [{name: module, label: plain, factory: "tests.benchmarks.wrappers:plain", root: ../..}]
    attacks: [{name: frontier, points: 12, searches: 1}]
  - name: budgets
    datasets: *many
    models: [pointnet]
    attacks:
      - {name: frontier, mode: add, points: 5}
      - {name: frontier, mode: add, points: 10}
      - {name: frontier, mode: add, points: 20}
      - {name: frontier, radius: 0.137, bound: displacement}
      - {name: frontier, mode: drop, radius: 2, searches: 1}
      - {name: wicker, mode: drop}
      - {name: saliency, mode: drop}
  - name: through-sor
    datasets: *many
    models: [pointnet]
    defenses: [sor]
    attacks: [{name: frontier, points: 50, searches: 1}]
  - {name: scores-only, datasets: [{name: modelnet40, limit: 48}], models: [pointnet], attacks: [random_search]}
