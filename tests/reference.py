"""Slow, obvious language models, written from the textbook equations."""

import math
from collections import Counter
from functools import cache


class Reference:
    def __init__(self, sentences, order, method, vocabulary=(), cutoffs=(0,), **given):
        self.sentences, self.order, self.method, self.given = sentences, order, method, given
        self.counts = Counter()
        for sentence in sentences:
            tokens = ("<s>", *sentence.split(), "</s>")
            for n in range(1, order + 1):
                self.counts.update(tokens[i : i + n] for i in range(len(tokens) - n + 1))
        del self.counts["<s>",]
        seen = {gram[0] for gram in self.counts if len(gram) == 1}
        self.words = sorted(seen | {"<unk>", *vocabulary})
        self.cutoffs, self.preceded, self.dropped = cutoffs, Counter(), Counter()
        for gram, count in list(self.counts.items()):
            is_dropped = count <= cutoffs[min(len(gram), len(cutoffs)) - 1]
            if len(gram) > 1:
                self.preceded[gram[1:]] += count if is_dropped else 1
            if is_dropped:
                self.dropped[gram[:-1]] += self.counts.pop(gram)
        self.stored = cache(self.stored)
        self.times = cache(self.times)
        self.lower_order = cache(self.lower_order)

    def lower_order(self, order):
        return Reference(self.sentences, order, self.method, self.words, self.cutoffs, **self.given)

    def known(self, word):
        return word if word in self.words or word == "<s>" else "<unk>"

    def prob(self, word, history):
        """What `lm.prob` should say: a short history gets the model of its own order."""
        history = tuple(map(self.known, history))[max(len(history) - self.order + 1, 0) :]
        is_short = len(history) < self.order - 1 and history[:1] != ("<s>",)
        model = self.lower_order(len(history) + 1) if is_short else self
        return model.stored(self.known(word), history)

    def token_log10_probs(self, sentence):
        tokens = ["<s>", *sentence.split(), "</s>"]
        return [log10(self.prob(tokens[i], tokens[:i])) for i in range(1, len(tokens))]

    def count(self, gram):
        if (
            gram in self.counts
            and "kneser-ney" in self.method
            and len(gram) < self.order
            and gram[0] != "<s>"
        ):
            return self.preceded[gram]
        return self.counts[gram]

    def times(self, n):
        times = Counter(self.count(gram) for gram in self.counts if len(gram) == n)
        times[1] += sum(count for history, count in self.dropped.items() if len(history) == n - 1)
        return times

    def stored(self, word, history):
        n, size = len(history) + 1, len(self.words)
        after = {w: c for w in self.words if (c := self.count((*history, w)))}
        dropped = self.dropped[history]
        c, total = after.get(word, 0), sum(after.values()) + dropped

        def lower(w=word):
            return self.stored(w, history[1:]) if history else 1 / size

        if self.method in ("laplace", "add-k"):
            k = 1 if self.method == "laplace" else self.given.get("k", 0.5)
            return (c + k + dropped / size) / (total + k * size)
        if self.method == "stupid-backoff":
            return c / total if c else 0.4 * (lower() if history else 1 / total)
        if not total:
            return lower()
        if self.method == "mle":
            return (c + dropped * lower()) / total
        if self.method == "witten-bell":
            return (c + (len(after) + 2 * dropped) * lower()) / (total + len(after) + dropped)
        if self.method == "jelinek-mercer":
            t = self.times(n)
            default = min(max(1 - t[1] / sum(r * t[r] for r in t), 0.1), 0.99)
            share = self.given.get("lambda", default)
            return share * (c + dropped * lower()) / total + (1 - share) * lower()
        if self.method == "katz":
            return self.katz(word, after, dropped, n, lower)
        discounts = self.discounts(n)
        freed = sum(discounts[min(r, 3)] for r in after.values()) + dropped
        return (c - discounts[min(c, 3)] + freed * lower()) / total

    def discounts(self, n):
        t = self.times(n)
        y = t[1] / (t[1] + 2 * t[2]) if t[1] and t[2] else None
        if self.method != "modified-kneser-ney":
            return [0] + [self.given.get("discount", y or 0.5)] * 3
        if y and t[3]:
            found = [r - (r + 1) * y * t[r + 1] / t[r] for r in (1, 2, 3)]
            if min(found) > 1e-12:
                return [0, *found]
        return [0, 0.5, 1, 1.5]

    def katz(self, word, after, dropped, n, lower):
        t, total = self.times(n), sum(after.values()) + dropped
        if len(after) == len(self.words):
            return after[word] / total

        def ratio(r):
            if r > 5:
                return 1
            try:
                cut = 6 * t[6] / t[1]
                found = ((r + 1) * t[r + 1] / (r * t[r]) - cut) / (1 - cut)
            except ZeroDivisionError:
                found = 0
            return found if 1e-9 <= found <= 1 - 1e-9 else 1 - 0.5 / r

        reserved = not dropped and min(after.values()) > 5
        seen = {w: ratio(r) * r / (total + reserved) for w, r in after.items()}
        if word in seen:
            return seen[word]
        return (
            (1 - sum(seen.values())) * lower() / sum(lower(w) for w in self.words if w not in seen)
        )


def log10(value):
    return math.log10(value) if value else -math.inf
