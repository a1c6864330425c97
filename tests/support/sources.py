"""Invented documents, in each source's real file format."""

import io
import json
import tarfile
import zipfile

import numpy as np

from support.words import paragraphs


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def hyperpartisan(data_dir, seed=0):
    rng, folder = np.random.default_rng(seed), data_dir / "hyperpartisan"
    texts = [paragraphs(rng, [n % 2], long=n % 5 == 0) for n in range(40)]
    texts[2], texts[3], texts[34] = [], ["word"], []
    articles = [
        f'<article id="{n:07d}" title="Left out">{" ".join(f"<p>{p}</p>" for p in text)}</article>'
        for n, text in enumerate(texts)
    ]
    truth = [
        f'<article id="{n:07d}" hyperpartisan="{str(n % 2 == 1).lower()}"/>' for n in range(40)
    ]
    for kind, items in (("articles", articles), ("ground-truth", truth)):
        stem = f"{kind}-training-byarticle-20181122"
        write_zip(folder / f"{stem}.zip", {f"{stem}.xml": f"<articles>{''.join(items)}</articles>"})
    # Like the published one, this test split leaks.
    splits = {"train": [*range(24)], "dev": [*range(24, 32)], "test": [0, 1, 24, 32, 33, 34, 35]}
    (folder / "hp-splits.json").write_text(json.dumps(splits))


def newsgroups(data_dir):
    rng = np.random.default_rng(0)
    posts = {
        f"20news-bydate-{part}/{group}/{100 + n}": "From: a@b.c\n\n"
        + "\n\n".join(paragraphs(rng, [topic], long=n == 0))
        for part, count in (("train", 10), ("test", 3))
        for topic, group in enumerate(("alt.one", "rec.two", "sci.three"))
        for n in range(count)
    }
    write_tar(data_dir / "20news" / "20news-bydate.tar.gz", posts)
