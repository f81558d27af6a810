# Kim, Hua, Nguyen and Yeung, "Minimal Adversarial Examples for Deep Learning on 3D Point Clouds", ICCV 2021.
# `keep: last` is the paper's protocol. Its means are over all attacked clouds, as printed by
#   pcrobust report results/paper --all-attacked
# Cells that appear in several tables are attacked once.
seed: 0
experiments:
  # Table 1, the rows "Ours": point perturbation and point addition.
  - name: table1
    datasets: [modelnet40]
    models: [pointnet]
    attacks:
      - {name: minimal, keep: last}
      - {name: minimal, keep: last, mode: add}

  # Not in the paper: the same search, keeping its best successful iterate.
  - name: keep-best
    datasets: [modelnet40]
    models: [pointnet]
    attacks:
      - minimal
      - {name: minimal, mode: add}

  # Table 5(a): the loss without its sparsity term, and without its distance term.
  - name: table5
    datasets: [modelnet40]
    models: [pointnet]
    attacks:
      - {name: minimal, keep: last, sparsity_weight: 0}
      - {name: minimal, keep: last, distance_weight: 0}
      - {name: minimal, keep: last, mode: add, sparsity_weight: 0}
      - {name: minimal, keep: last, mode: add, distance_weight: 0}

  # Table 6(a, b): Chamfer against Hausdorff distance in the loss.
  - name: table6
    datasets: [modelnet40]
    models: [pointnet]
    attacks:
      - {name: minimal, keep: last, distance: chamfer}
      - {name: minimal, keep: last}
      - {name: minimal, keep: last, mode: add, distance: chamfer}
      - {name: minimal, keep: last, mode: add}
