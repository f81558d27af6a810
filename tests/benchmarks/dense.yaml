# The attacks that move every point, at their defaults, as docs/measurements.md reports them.
experiments:
  - name: advpc
    <<: &shared
      datasets: [{name: modelnet40, limit: 38}]
      models: pointnet
      metrics: [chamfer_sq, hausdorff_sq, l2]
    attacks: advpc
  - {<<: *shared, name: si_adv-scores, attacks: {name: si_adv, surrogate: dgcnn}}
