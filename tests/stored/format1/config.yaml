# The config that format 1's files were made with. Its documents and its backbone were invented.

results_dir: results
seeds: [1]
select: [stored]
keep_weights: true
length_tokenizer: ./tiny
hardware: {threads: 1}
corpora:
  documents: {path: documents.csv}
studies:
  stored:
    corpora: [documents]
    settings: {backbone: ./tiny, epochs: 1, learning_rate: 0.01}
    variants:
      linear: {method: linear}
      truncate: {method: truncate, max_length: 32, head: pooler}
      textrank: {method: textrank, max_length: 32}
      random: {method: random, max_length: 32}
      longformer: {method: longformer, max_length: 64, window: 8, globals: 3, global_choice: tfidf, head: lwan}
      bigbird: {method: bigbird, max_length: 64, head: dense}
      hierarchical: {method: hierarchical, max_length: 64, segment_length: 16}
      tobert: {method: tobert, segment_length: 16}
      cogltx: {method: cogltx, max_length: 32, segment_length: 8}
