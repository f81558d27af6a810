# frontier on networks of neighbourhoods, as docs/measurements.md reports it.
experiments:
  - name: pointnet2-add
    datasets: &data [{name: modelnet40, limit: 38}]
    models: pointnet2
    attacks: frontier
    threat: &add {mode: add, points: 10, radius: 0.1}
  - {name: pointnet2-move, datasets: *data, models: pointnet2, attacks: frontier, threat: &move {points: 10, radius: 0.1}}
  - {name: dgcnn-add, datasets: *data, models: dgcnn, attacks: frontier, threat: *add}
  - {name: dgcnn-move, datasets: *data, models: dgcnn, attacks: frontier, threat: *move}
  - {name: less-effort, datasets: *data, models: pointnet2, attacks: {name: frontier, effort: 0.1}, threat: *add}
  - {name: more-effort, datasets: *data, models: pointnet2, attacks: {name: frontier, effort: 4}, threat: *add}
