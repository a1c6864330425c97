# The defaults. Lay your own file over them with --configfile: mappings merge, lists replace,
# and `null` drops a study.

data_dir: data
results_dir: results
seeds: [1, 2, 3, 4, 5]
select: [baselines]

backbones:
  bert: google-bert/bert-base-uncased
  roberta: FacebookAI/roberta-base
  longformer: allenai/longformer-base-4096
  tiny: google/bert_uncased_L-2_H-128_A-2

studies:
  baselines:
    title: Four methods
    corpora: [hyperpartisan, 20news]
    settings: {backbone: roberta}
    variants:
      linear: {method: linear}
      truncate: {method: truncate}
      longformer: {method: longformer, backbone: longformer}
      hierarchical: {method: hierarchical}
