"""Each job's function, as text: an environment has the libraries of its own jobs only."""

# By the environment that the job's rule names. A function takes the project and the wildcards.
_BY_ENVIRONMENT = {
    "data": {
        "download_file": "longdoc.corpora.download:download",
        "prepare_corpus": "longdoc.corpora.prepare:prepare",
        "describe_corpus": "longdoc.corpora.describe:describe",
        "fetch_tokenizer": "longdoc.inputs.backbones:fetch_tokenizer",
        "fetch_weights": "longdoc.inputs.backbones:fetch_weights",
        "tokenize_corpus": "longdoc.inputs.cache:tokenize",
        "rank_sentences": "longdoc.inputs.cache:rank_sentences",
        "tokenize_sentences": "longdoc.inputs.cache:tokenize_sentences",
        "measure_lengths": "longdoc.inputs.cache:measure_lengths",
        "fit_linear": "longdoc.jobs.fit:fit",
        "combine_runs": "longdoc.jobs.combine:combine",
        "refit": "longdoc.jobs.refit:refit",
    },
    "train": {
        "run_canary": "longdoc.jobs.canary:run_canary",
        "pretrain": "longdoc.jobs.tapt:pretrain",
        "measure_masked_lm": "longdoc.jobs.tapt:measure_masked_lm",
        "fine_tune": "longdoc.jobs.fine_tune:fine_tune",
        "refit_neural": "longdoc.jobs.refit_neural:refit_neural",
        "measure_speed": "longdoc.jobs.speed:measure_speed",
    },
    "report": {
        "make_summary": "longdoc.report.summary:write_summary",
        "make_table": "longdoc.report.builders:make_table",
        "make_figure": "longdoc.report.builders:make_figure",
        "make_report": "longdoc.report.page:write_page",
        "recommend_model": "longdoc.report.export:write_recommendation",
    },
    # Snakemake's own Python, since no one environment can load every kind of model.
    None: {"explain_examples": "longdoc.serving.examples:write_examples"},
}
JOBS = {name: function for jobs in _BY_ENVIRONMENT.values() for name, function in jobs.items()}


def modules_of(environment: str) -> list[str]:
    """What an environment must be able to import."""
    return sorted({name.partition(":")[0] for name in _BY_ENVIRONMENT[environment].values()})
