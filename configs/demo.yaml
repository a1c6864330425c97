# A small study: four methods on long film reviews, sized for two CPU cores.

results_dir: results/demo
seeds: [1, 2, 3]
select: [demo]
# It has the vocabulary of bert-base-uncased, and is fetched anyway.
length_tokenizer: tiny
hardware: {threads: 1}

corpora:
  imdb_long:
    limit: {train: 800, dev: 200, test: 400}

studies:
  demo:
    title: "Demo: four methods on long IMDb reviews, with a 4M-parameter model"
    corpora: [imdb_long]
    settings:
      backbone: tiny
      epochs: 2
      batch_size: 8
      learning_rate: 3.0e-4
      attention_dropout: 0
    variants:
      linear: {method: linear}
      truncate: {method: truncate}
      longformer: {method: longformer, window: 128}
      hierarchical: {method: hierarchical}
