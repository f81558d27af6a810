# frontier beyond a bare PointNet, as docs/measurements.md reports it.
experiments:
  - name: pointnet2-add
    datasets: &data [{name: modelnet40, limit: 38}]
    models: pointnet2
    attacks: frontier
    threat: &add {mode: add, points: 10, radius: 0.1}
  - {name: pointnet2-move, datasets: *data, models: pointnet2, attacks: frontier, threat: &move {points: 10, radius: 0.1}}
  - {name: dgcnn-add, datasets: *data, models: dgcnn, attacks: frontier, threat: *add}
  - {name: dgcnn-move, datasets: *data, models: dgcnn, attacks: frontier, threat: *move}
  - {name: dgcnn-fewest, datasets: *data, models: dgcnn, attacks: frontier, threat: {mode: add, radius: 0.0917}}
  - name: plain-add
    datasets: *data
    models: &plain [{name: module, label: plain, factory: "tests.benchmarks.wrappers:plain", args: {name: pointnet2}, root: ../..}]
    attacks: frontier
    threat: *add
  - {name: plain-move, datasets: *data, models: *plain, attacks: frontier, threat: *move}
  - {name: spidercnn-add, datasets: &few [{name: modelnet40, limit: 20}], models: spidercnn, attacks: frontier, threat: *add}
  - {name: spidercnn-move, datasets: *few, models: spidercnn, attacks: frontier, threat: *move}
  - {name: pointasnl-add, datasets: *few, models: pointasnl, attacks: frontier, threat: *add}
  - {name: pointasnl-move, datasets: *few, models: pointasnl, attacks: frontier, threat: *move}
  - name: pointnet-add
    datasets: *data
    models: &pointnets [pointnet, {name: module, label: grid, factory: "tests.benchmarks.wrappers:grid", root: ../..}]
    attacks: frontier
    threat: *add
  - {name: pointnet-move, datasets: *data, models: *pointnets, attacks: frontier, threat: *move}
  - {name: sor-add, datasets: *data, models: pointnet, defenses: sor, attacks: frontier, threat: *add}
  - {name: sor-move, datasets: *data, models: pointnet, defenses: sor, attacks: frontier, threat: *move}
  - {name: random-add, datasets: *data, models: pointnet, defenses: [srs, dupnet], attacks: frontier, threat: *add}
  - {name: pointnet2-less, datasets: *data, models: pointnet2, attacks: &less {name: frontier, effort: 0.1}, threat: *add}
  - {name: pointnet2-more, datasets: *data, models: pointnet2, attacks: &more {name: frontier, effort: 4}, threat: *add}
  - {name: dgcnn-less, datasets: *data, models: dgcnn, attacks: *less, threat: *add}
  - {name: dgcnn-more, datasets: *data, models: dgcnn, attacks: *more, threat: *add}
  - {name: pointnet2-move-more, datasets: *data, models: pointnet2, attacks: *more, threat: *move}
