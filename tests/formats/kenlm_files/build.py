"""Write this folder's files. It needs `lmplz`, `build_binary` and the `kenlm` module."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import kenlm

FOLDER = Path(__file__).parent
EXAMPLES = FOLDER.parents[2] / "examples"
KINDS = {
    "probing": "probing",
    "rest": "-r LOWER probing",
    "trie": "trie",
    "quantized": "-q 5 -b 3 trie",
    "array": "-a 255 trie",
    "quantized-array": "-q 4 -a 1 trie",
}


def estimate(lines, order, *options):
    command = ["lmplz", "-o", str(order), "-S", "100M", "--discount_fallback", *options]
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def with_gaps(arpa):
    """As SRILM prunes: it keeps each n-gram's context but not its suffix, so KenLM adds blanks."""
    lines = arpa.split("\n")
    ngrams = [tuple(line.split("\t")[1].split()) if "\t" in line else () for line in lines]
    kept = set()
    for number, ngram in sorted(enumerate(ngrams), key=lambda pair: -len(pair[1])):
        if len(ngram) < 2 or number % 5 == 0 or ngram in kept:
            kept |= {ngram, ngram[:-1]}
    arpa = "\n".join(line for line, ngram in zip(lines, ngrams, strict=True) if ngram in kept)
    sizes = list(map(len, kept))
    return re.sub(r"ngram (\d)=\d+", lambda m: f"ngram {m[1]}={sizes.count(int(m[1]))}", arpa)


def main(scratch):
    lines = (EXAMPLES / "corpus.txt").read_text().splitlines()[:14]
    texts = lines + (EXAMPLES / "held_out.txt").read_text().splitlines()[:4]
    lower = [scratch / f"{n}.arpa" for n in (1, 2, 3)]
    for n, path in enumerate(lower, 1):
        path.write_text(estimate(lines, n))
    whole = estimate(lines, 4)
    (FOLDER / "whole.arpa").write_text(whole)
    scores = {}
    for model, arpa in (("whole", whole), ("pruned", with_gaps(whole))):
        (source := scratch / "model.arpa").write_text(arpa)
        for kind, options in KINDS.items():
            words = [" ".join(map(str, lower)) if o == "LOWER" else o for o in options.split()]
            room = ["-p", "3"] * (model == "pruned")
            path = FOLDER / f"{model}-{kind}.bin"
            subprocess.run(["build_binary", *room, *words, source, path], check=True)
            rows = [row for text in texts for row in kenlm.Model(str(path)).full_scores(text)]
            scores[path.name] = [round(log10_prob, 5) for log10_prob, _, _ in rows]
    listed = ",\n".join(f'"{name}": {json.dumps(row)}' for name, row in scores.items())
    (FOLDER / "scores.json").write_text(f'{{"texts": {json.dumps(texts)},\n{listed}}}\n')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
