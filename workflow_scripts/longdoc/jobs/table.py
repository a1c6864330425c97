"""Each job's function, as text: an environment has the libraries of its own jobs only."""

# By the environment that the job's rule names. A function takes the project and the wildcards.
_BY_ENVIRONMENT = {
    "data": {
        "download_file": "longdoc.papers.corpora.download:download",
        "prepare_corpus": "longdoc.jobs.prepare:prepare",
        "describe_corpus": "longdoc.jobs.prepare:describe",
        "fetch_tokenizer": "longdoc.jobs.fetch:fetch_tokenizer",
        "fetch_weights": "longdoc.jobs.fetch:fetch_weights",
        "tokenize_corpus": "longdoc.jobs.neural.tokenize:tokenize",
        "rank_sentences": "longdoc.jobs.neural.tokenize:rank_sentences",
        "tokenize_sentences": "longdoc.jobs.neural.tokenize:tokenize_sentences",
        "measure_lengths": "longdoc.jobs.prepare:measure_lengths",
        "fit_linear": "longdoc.jobs.fit:fit",
        "combine_runs": "longdoc.jobs.combine:combine",
        "refit": "longdoc.jobs.fit:refit",
    },
    "train": {
        "run_canary": "longdoc.jobs.neural.canary:run_canary",
        "pretrain": "longdoc.jobs.neural.training:pretrain",
        "measure_masked_lm": "longdoc.jobs.neural.training:measure_masked_lm",
        "fine_tune": "longdoc.jobs.neural.training:fine_tune",
        "refit_neural": "longdoc.jobs.neural.training:refit_neural",
        "measure_speed": "longdoc.jobs.neural.training:measure_speed",
    },
    "report": {
        "make_summary": "longdoc.report.study_tables:write_summary",
        "make_table": "longdoc.report.builders:make_table",
        "make_figure": "longdoc.report.builders:make_figure",
        "make_report": "longdoc.report.builders:write_page",
        "recommend_model": "longdoc.jobs.recommend:write_recommendation",
    },
    # Snakemake's own Python, since no one environment can load every kind of model.
    None: {"explain_examples": "longdoc.jobs.recommend:write_examples"},
}
JOBS = {name: function for jobs in _BY_ENVIRONMENT.values() for name, function in jobs.items()}


def modules_of(environment: str) -> list[str]:
    """What an environment must be able to import."""
    return sorted({name.partition(":")[0] for name in _BY_ENVIRONMENT[environment].values()})
