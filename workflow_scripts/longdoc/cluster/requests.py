"""What a job asks SLURM for."""

from longdoc.study.estimates import ASSUMED_TOKENS_PER_SECOND, training_tokens, typical_size
from longdoc.study.methods import METHODS
from longdoc.study.schema import Cluster
from longdoc.study.settings import Settings

_SHORTEST_MINUTES = 30


def placement(cluster: Cluster, gpus: int = 0) -> dict[str, int | str]:
    """Only the keys that apply: the plugin turns an empty or a zero one into a wrong flag."""
    partition = cluster.gpu_partition if gpus else cluster.cpu_partition
    wanted = {"nodes": 1, "slurm_account": cluster.account, "slurm_partition": partition}
    if gpus and cluster.gpu_flag == "gres":
        wanted["gres"] = ":".join(filter(None, ("gpu", cluster.gpu_type, str(gpus))))
    elif gpus:
        wanted |= {"gpu": gpus, "gpu_model": cluster.gpu_type}
    return {key: value for key, value in wanted.items() if value}  # type: ignore[misc]


def minutes(
    cluster: Cluster, corpus: str, settings: Settings | None, attempt: int, tapt: bool = False
) -> int:
    """A run that needs longer than `max_minutes` stops, saves and goes on in another job."""
    documents, length = typical_size(corpus)
    if settings and METHODS[settings.method].neural:
        seconds = training_tokens(settings, documents, length, tapt) / ASSUMED_TOKENS_PER_SECOND
        estimate = seconds / 60 / cluster.gpus if cluster.gpus else cluster.max_minutes
    else:
        estimate = documents * length / 200_000
    return int(min((_SHORTEST_MINUTES + estimate) * attempt, cluster.max_minutes))


def megabytes(cluster: Cluster, corpus: str, settings: Settings | None, attempt: int) -> int:
    documents, length = typical_size(corpus)
    need = 4000 + 100 * documents * length / 1e6  # some 100 bytes for each token of the corpus
    if settings and METHODS[settings.method].neural:
        models = 2 if settings.method == "cogltx" else 1
        need += 4000 * models * cluster.gpus if cluster.gpus else 10_000 * models
    return int(min(need * (1 + attempt) / 2, cluster.max_memory_mb))
