# The runs whose records are in this folder. README.md here says how to redraw or repeat them.

results_dir: results/measured
select: [bert]
seeds: [1, 2, 3]

studies:
  bert:
    title: BERT on Hyperpartisan by Park et al.'s recipe, cut to one seed and five epochs
    corpora: [hyperpartisan]
    recipe: park
    seeds: [1]
    variants:
      BERT: {method: truncate, learning_rate: 3.0e-5, epochs: 5}
