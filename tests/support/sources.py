"""Invented documents, in each source's real file format."""

import csv
import gzip
import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from longdoc.base.limits import SPLITS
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


def _topics(rng, n, count):
    return sorted({n % count, int(rng.integers(count))})


def eurlex_acts(sizes=(16, 4, 4)):
    rng, files = np.random.default_rng(0), {}
    for split, size in zip(SPLITS, sizes, strict=True):
        for n in range(size):
            topics = _topics(rng, n, 6)
            header, recitals, *body = paragraphs(rng, topics, long=n == 0)
            act = {"celex_id": f"3{split}{n:05d}", "header": header, "recitals": recitals}
            act |= {"main_body": body, "attachments": "Left out"}
            act["concepts"] = [str(1000 + t) for t in topics]
            files[f"dataset/{split}/{act['celex_id']}.json"] = json.dumps(act)
    return files


def eurlex_lines(acts):
    """The same acts as the JSON Lines edition has them, in another order."""
    files = {}
    for name, content in reversed(acts.items()):
        act, file = json.loads(content), f"{name.split('/')[-2]}.jsonl"
        act["eurovoc_concepts"] = act.pop("concepts")
        files[file] = files.get(file, "") + json.dumps(act) + "\n"
    return files


def eurlex(data_dir):
    system_files = {"__MACOSX/dataset/train/._3train00000.json": "\0\5", "dataset/.DS_Store": "\0"}
    write_zip(data_dir / "eurlex" / "datasets.zip", eurlex_acts() | system_files)


def book_lines(count=41):
    rng, lines = np.random.default_rng(0), []
    for n in range(count):
        topics = _topics(rng, n, 4)
        genres = json.dumps({f"/m/{t}": f"Genre {t}" for t in topics})
        summary = " ".join(paragraphs(rng, topics, long=n % 3 == 0))
        lines.append(f"{n}\t/m/0{n}\tTitle {n}\tAuthor\t1999\t{genres}\t {summary}\n")
    return lines


def books(data_dir):
    files = {"booksummaries/README": "", "booksummaries/booksummaries.txt": "".join(book_lines())}
    write_tar(data_dir / "books" / "booksummaries.tar.gz", files)


def ecthr(data_dir):
    rng, folder = np.random.default_rng(0), data_dir / "ecthr"
    folder.mkdir(parents=True)
    for split, size in (("train", 16), ("validation", 6), ("test", 6)):
        labels = [_topics(rng, n, 10) for n in range(size)] + [[]]
        text = [paragraphs(rng, topics, long=n == 0) for n, topics in enumerate(labels)]
        path = folder / f"{split}-00000-of-00001.parquet"
        pq.write_table(pa.table({"text": text, "labels": labels}), path)


NOTE_COLUMNS = ["ROW_ID", "SUBJECT_ID", "HADM_ID", "CHARTDATE", "CHARTTIME", "STORETIME"]
NOTE_COLUMNS += ["CATEGORY", "DESCRIPTION", "CGID", "ISERROR", "TEXT"]
CODE_COLUMNS = ["ROW_ID", "SUBJECT_ID", "HADM_ID", "SEQ_NUM", "ICD9_CODE"]


def note_row(admission, text, category="Discharge summary", description="Report"):
    return [1, 2, admission, "2100-01-01", "", "", category, description, "", "", text]


def write_mimic(folder, notes, diagnoses, procedures, splits, packed=True, case=str.upper):
    folder.mkdir(parents=True, exist_ok=True)
    for name, header, rows in (
        ("NOTEEVENTS", NOTE_COLUMNS, notes),
        ("DIAGNOSES_ICD", CODE_COLUMNS, [[1, 2, a, 1, code] for a, code in diagnoses]),
        ("PROCEDURES_ICD", CODE_COLUMNS, [[1, 2, a, 1, code] for a, code in procedures]),
    ):
        path = folder / f"{case(name)}.csv{'.gz' if packed else ''}"
        with (gzip.open if packed else open)(path, "wt", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(case, header))
            writer.writerows(rows)
    for split, ids in zip(SPLITS, splits, strict=True):
        (folder / f"{split}_50_hadm_ids.csv").write_text("".join(f"{id_}\n" for id_ in ids))


def mimic(data_dir):
    rng, ids = np.random.default_rng(0), range(100000, 100028)
    notes = [
        note_row(a, "\n\n".join(paragraphs(rng, [a % 3, 3 + a % 2], long=a % 7 == 0))) for a in ids
    ]
    diagnoses = [(a, ("0389", "25000", "V5861")[a % 3]) for a in ids]
    procedures = [(a, ("9604", "966")[a % 2]) for a in ids]
    write_mimic(data_dir / "mimic", notes, diagnoses, procedures, (ids[:16], ids[16:22], ids[22:]))


def everything(data_dir):
    for write in (hyperpartisan, newsgroups, eurlex, books, ecthr, mimic):
        write(data_dir)
