#!/usr/bin/env python3
"""Fits the evidence weights, terms, situations and confidence levels, and prints cross-validated figures.

    fit/fit.py target/debug/whyoom FOLDER... [--write]

The binary must be built from this checkout. docs/accuracy.md describes the method and the folders.
"""

import argparse
import json
import subprocess
import tomllib
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from numpy.typing import NDArray
from scipy import optimize, sparse, special

Json = dict[str, Any]
Floats = NDArray[np.float64]
# The causes, and the first one's confidence.
Answer = tuple[list[str], int]
CONFIDENCES = ("low", "medium", "high")
LOW, MEDIUM, HIGH = range(3)

ROOT = Path(__file__).resolve().parent.parent
TERMS = ROOT / "rules/tables/terms.toml"
LEVELS = ROOT / "rules/tables/confidence.toml"
SITUATIONS = ROOT / "rules/tables/situations.toml"
RULES = {path.stem: tomllib.loads(path.read_text()) for path in sorted(ROOT.glob("rules/*.toml"))}
IDS = list(RULES)
CLAUSES = {key: at for at, key in enumerate((id, n) for id in IDS for n in range(len(RULES[id]["evidence"])))}
SITUATION_NAMES = list(tomllib.loads(SITUATIONS.read_text()))
DOCUMENTS: Json = {id: tomlkit.parse((ROOT / f"rules/{id}.toml").read_text()) for id in IDS}
WEIGHTS = [DOCUMENTS[id]["evidence"][n]["weight"] for id, n in CLAUSES]
TODAY = np.array([float(weight) for weight in WEIGHTS])
# A fitted weight keeps the one that its author chose in a comment, so that every fit starts from that.
MARK = "# judged "
JUDGED = np.array([float(it.trivia.comment.partition(MARK)[2] or it) for it in WEIGHTS])

FOLDS = 5
# A lead of this many points makes a cause e times as likely. It is fixed, to keep the scale of users' rules.
TEMPERATURE = 1.3
LEAST_WEIGHT = 0.3
# Clauses about output were written with the cases in view, so those cases may move them only a little.
PULL_TO_JUDGED = np.array([0.25 if "said." in RULES[id]["evidence"][n]["when"] else 6.0 for id, n in CLAUSES])
# Beside a real case that an expert could decide.
WORTHS = {"composed": 0.3, "none": 0.5}
TERM_SHRINKAGE = 1.2
# A rarer term would only recognise its posts.
LEAST_TERM_USES = 6
MOST_TERM_WEIGHTS = 3000
USUAL_TERMS = 80
# Real posts are vaguer than composed ones.
TRUST_IN_TERMS = 0.7
# Composed posts show every cause equally often, so they say little of what is usual.
SITUATION_WORTHS = {"composed": 0.1}
SITUATION_SHRINKAGE = 1.2
LEAST_SITUATION_POINTS = 0.25
# How often a first cause of each level must be right out of sample, and the leads to try.
PROMISES = {"high": (0.96, (3.0, 3.5, 4.0)), "medium": (0.85, (1.0, 1.25, 1.5, 1.75, 2.0))}
# As in src/rules/rank.rs and usual.rs.
MAX_LAG = 8
LEAST_SHARE = 0.03
ROUNDING = 1e-6
NOTABLE_LEANING = 1
TRUST_BESIDE_FRAMES = 0.5
STIFFNESS = 30.0
MARGIN = 0.25


@dataclass
class Sample:
    """One input, its right answer, and what the binary makes of it."""

    input: Json
    kind: str = "held"
    right: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    found: Json = field(default_factory=dict)

    @property
    def causes(self) -> list[Json]:
        report = self.found["report"]
        return list(report["incidents"][0]["causes"] if report["incidents"] else report["risks"])

    @property
    def answer(self) -> Answer:
        level = CONFIDENCES.index(self.causes[0]["confidence"]) if self.causes else LOW
        return [cause["id"] for cause in self.causes], level

    @property
    def is_weighed(self) -> bool:
        """Code without a crash gets risks, in which weights have no part."""
        return bool(self.found["report"]["incidents"] or self.found["report"]["unconfirmed"])

    @property
    def is_decidable(self) -> bool:
        return self.kind not in ("held", "none") and bool(self.right)

    @property
    def acceptable(self) -> set[str]:
        """Where nobody can tell the cause, all that is known is what it is not."""
        return set(self.right or set(IDS) - set(self.wrong))

    @property
    def fold(self) -> int:
        return zlib.crc32(json.dumps(self.input).encode()) % FOLDS


@dataclass
class Model:
    weights: Floats
    terms: list[str]
    leanings: Floats
    usual: Floats


class Points(NamedTuple):
    """Each rule's score for one sample; minus infinity where it is out of the running."""

    every: Floats
    firm: Floats
    worded: Floats
    as_runner_up: Floats


def read(path: Path) -> str | None:
    return path.read_text(errors="replace") if path.exists() else None


def cases(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.glob("*.json")):
        case = json.loads(path.read_text())
        log = read(path.with_suffix(".log")) or read(path.with_suffix(".ipynb"))
        kind = case.get("inferable_from", "log") if case.get("inferable") else "none"
        yield Sample(
            {"log": log, "source": read(path.with_suffix(".py"))}, kind, case["causes"], case.get("wrong", [])
        )


def composed() -> Iterator[Sample]:
    for path in sorted(ROOT.glob("fixtures/posts/*.toml")):
        for post in tomllib.loads(path.read_text())["posts"]:
            yield Sample({"log": post["text"]}, "composed", [post["cause"]])


def held() -> Iterator[Sample]:
    """The rules' examples and the fixtures, whose answers the fit must keep."""
    for rule in RULES.values():
        yield from map(Sample, rule["example"])
    for log in sorted(ROOT.glob("fixtures/*/*.log")):
        answer = tomllib.loads(log.with_suffix(".toml").read_text())
        source = read(log.with_name(answer["source"])) if "source" in answer else None
        yield Sample({"log": read(log), "source": source, "facts": answer.get("facts", {})})


def diagnose(command: list[str], samples: list[Sample]) -> None:
    inputs = "".join(json.dumps(sample.input) for sample in samples).encode()
    output = subprocess.run([*command, "rules", "clauses"], input=inputs, stdout=subprocess.PIPE, check=True)
    for sample, line in zip(samples, output.stdout.splitlines(), strict=True):
        sample.found = json.loads(line)


def design(clauses: list[Json]) -> tuple[sparse.csr_array, Floats]:
    """A row of clauses for each sample and rule, and minus infinity to add where the rule cannot apply."""
    cells: list[tuple[int, int]] = []
    barred = np.full((len(clauses), len(IDS)), -np.inf)
    for at, by_rule in enumerate(clauses):
        for id, numbers in by_rule.items():
            barred[at, IDS.index(id)] = 0
            cells += [(at * len(IDS) + IDS.index(id), CLAUSES[id, n]) for n in numbers]
    return sparse.csr_array((np.ones(len(cells)), np.transpose(cells)), (barred.size, len(CLAUSES))), barred


def scores(clauses: list[Json], weights: Floats) -> Floats:
    rows, barred = design(clauses)
    return np.asarray((rows @ weights).reshape(barred.shape) + barred)


def surprise(samples: list[Sample], worths: dict[str, float]) -> Callable[[Floats], tuple[float, Floats]]:
    """The function from scores to the samples' negative log-likelihood, and its gradient."""
    is_right = np.array([[id in sample.acceptable for id in IDS] for sample in samples])
    worth = np.array([worths.get(sample.kind, 1.0) for sample in samples])

    def of(points: Floats) -> tuple[float, Floats]:
        every = points / TEMPERATURE
        right = np.where(is_right, every, -np.inf)
        loss = worth @ (special.logsumexp(every, axis=1) - special.logsumexp(right, axis=1))
        return loss, worth[:, None] * (
            special.softmax(every, axis=1) - special.softmax(right, axis=1)
        ) / TEMPERATURE

    return of


def learnable(samples: list[Sample]) -> list[Sample]:
    return [it for it in samples if it.is_weighed and it.acceptable & set(it.found["all"])]


def promises(samples: list[Sample], levels: Json) -> tuple[sparse.csr_array, Floats]:
    """Rows and bounds such that `rows @ weights >= bounds` keeps each sample's answer and its confidence."""
    kept = [it for it in samples if it.is_weighed and it.causes]
    pairs = [(it, it.found[facts]) for it in kept for facts in ("all", "firm") if it.found[facts]]
    matrix, _ = design([clauses for _, clauses in pairs])
    combinations, bounds = [], []
    for at, (sample, clauses) in enumerate(pairs):
        first, *others = shown = [at * len(IDS) + IDS.index(cause["id"]) for cause in sample.causes]
        level = levels.get(sample.causes[0]["confidence"], {"score": 0, "lead": 0})
        rivals = [at * len(IDS) + IDS.index(id) for id in clauses]
        wanted = [({first: 1}, level["score"]), *(({row: 1}, 0) for row in others)]
        wanted += [({first: 1, row: -1}, level["lead"]) for row in rivals if row != first]
        hidden = [row for row in rivals if row not in shown]
        wanted += [({row: -1}, 0) for row in hidden] + [({shown[-1]: 1, row: -1}, 0) for row in hidden]
        for combination, bound in wanted:
            combinations.append(combination)
            bounds.append(float(bound))
    picks = sparse.lil_array((len(combinations), matrix.shape[0]))
    for at, combination in enumerate(combinations):
        picks[at, list(combination)] = list(combination.values())
    rows = picks.tocsr() @ matrix
    room = rows @ TODAY - np.array(bounds)
    return rows[room >= 0], (np.array(bounds) + np.minimum(room, MARGIN))[room >= 0]


def fit_weights(samples: list[Sample], kept: tuple[sparse.csr_array, Floats]) -> Floats:
    samples = learnable(samples)
    (rows, barred), loss_of = design([it.found["all"] for it in samples]), surprise(samples, WORTHS)

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, slope = loss_of((rows @ weights).reshape(barred.shape) + barred)
        moved, broken = weights - JUDGED, np.maximum(0, kept[1] - kept[0] @ weights)
        return (
            loss + PULL_TO_JUDGED @ moved**2 + STIFFNESS * broken @ broken,
            rows.T @ slope.ravel() + 2 * PULL_TO_JUDGED * moved - 2 * STIFFNESS * (kept[0].T @ broken),
        )

    signs = [(LEAST_WEIGHT, None) if weight > 0 else (None, -LEAST_WEIGHT) for weight in JUDGED]
    return np.asarray(
        optimize.minimize(objective, JUDGED, jac=True, method="L-BFGS-B", bounds=signs).x.round(1)
    )


def bags(samples: list[Sample], terms: list[str]) -> sparse.csr_array:
    columns, rows = {term: at for at, term in enumerate(terms)}, sparse.lil_array((len(samples), len(terms)))
    for at, sample in enumerate(samples):
        own = sample.found["terms"]
        rows[at, [columns[term] for term in own if term in columns]] = (
            USUAL_TERMS / max(USUAL_TERMS, len(own))
        ) ** 0.5
    return rows.tocsr()


def fit_terms(samples: list[Sample], weights: Floats) -> tuple[list[str], Floats]:
    """A logistic regression on top of the scores. It is fitted again on the entries that matter most.

    Only composed posts teach it, so that it cannot learn the phrasing of a real case.
    """
    samples = [it for it in learnable(samples) if it.kind == "composed" and it.found["terms"]]
    uses = Counter(term for it in samples for term in it.found["terms"])
    terms = sorted(term for term, count in uses.items() if count >= LEAST_TERM_USES)
    rows, loss_of = bags(samples, terms), surprise(samples, {})
    base = scores([it.found["all"] for it in samples], weights)

    def objective(flat: Floats, is_free: Floats) -> tuple[float, Floats]:
        loss, slope = loss_of(base + rows @ flat.reshape(len(terms), len(IDS)))
        gradient = (rows.T @ slope).ravel() + 2 * TERM_SHRINKAGE * flat
        return loss + TERM_SHRINKAGE * float(flat @ flat), gradient * is_free

    def solve(is_free: Floats) -> Floats:
        found = optimize.minimize(
            objective, 0 * is_free, (is_free,), "L-BFGS-B", jac=True, options={"maxiter": 30}
        )
        return np.asarray(found.x)

    size = abs(solve(np.ones(len(terms) * len(IDS))))
    table = solve(1.0 * (size >= np.sort(size)[-MOST_TERM_WEIGHTS:][0]))
    return terms, (TRUST_IN_TERMS * table).reshape(len(terms), len(IDS)).round(1)


def situations(samples: list[Sample]) -> tuple[Floats, Floats]:
    """Which situations hold, and minus infinity to add where a cause is impossible."""
    return (
        np.array([[float(name in it.found["situations"]) for name in SITUATION_NAMES] for it in samples]),
        np.array([[0 if id in it.found["possible"] else -np.inf for id in IDS] for it in samples]),
    )


def fit_usual(samples: list[Sample]) -> Floats:
    """A logistic regression that does not see the evidence, as it serves where the evidence fails."""
    samples = [it for it in samples if it.is_weighed and set(it.right) & set(it.found["possible"])]
    (rows, barred), loss_of = situations(samples), surprise(samples, SITUATION_WORTHS)

    def objective(flat: Floats) -> tuple[float, Floats]:
        loss, slope = loss_of(TEMPERATURE * rows @ flat.reshape(-1, len(IDS)) + barred)
        gradient = TEMPERATURE * (rows.T @ slope).ravel() + 2 * SITUATION_SHRINKAGE * flat
        return loss + SITUATION_SHRINKAGE * float(flat @ flat), gradient

    found = optimize.minimize(objective, np.zeros(rows.shape[1] * len(IDS)), jac=True, method="L-BFGS-B")
    return np.where(abs(found.x) < LEAST_SITUATION_POINTS, 0, found.x).reshape(-1, len(IDS)).round(1)


def fit(samples: list[Sample], fixed: list[Sample], levels: Json) -> Model:
    sure = [
        it for it in samples if it.kind != "composed" and it.answer[1] == HIGH and it.answer[0][0] in it.right
    ]
    weights = fit_weights(samples, promises(fixed + sure, levels))
    return Model(weights, *fit_terms(samples, weights), fit_usual(samples))


def weigh(samples: list[Sample], model: Model) -> Iterator[Points]:
    every = scores([it.found["all"] for it in samples], model.weights)
    firm = scores(
        [it.found["all"] if it.found["firm"] is None else it.found["firm"] for it in samples], model.weights
    )
    has_frames = np.array([[it.found["has_frames"]] for it in samples])
    trust = np.where(has_frames, TRUST_BESIDE_FRAMES, 1)
    leaning = trust * (bags(samples, model.terms) @ model.leanings)
    worded = every + leaning
    rows, barred = situations(samples)
    usual, evidence = rows @ model.usual + barred, np.where(np.isinf(every), 0, every)
    is_usual = special.softmax(usual, axis=1) >= LEAST_SHARE
    has_claims = scores([it.found["all"] for it in samples], abs(model.weights)) > 0
    is_listed = (evidence > ROUNDING) | (is_usual & ~has_claims)
    is_listed &= evidence >= evidence.max(axis=1, keepdims=True) - MAX_LAG
    is_unsupported = scores([it.found["all"] for it in samples], np.maximum(model.weights, 0)) <= 0
    worded[is_unsupported & (has_frames | (leaning < NOTABLE_LEANING))] = -np.inf
    is_listed |= worded > ROUNDING
    return map(Points, every, firm, worded, np.where(is_listed, evidence + leaning + usual, -np.inf))


def answer(sample: Sample, points: Points, levels: Json) -> Answer:
    """What src/rules/judge.rs would make of these scores."""
    if not sample.is_weighed:
        return sample.answer

    def rank(row: Floats, weighed: Floats) -> Answer:
        best, second = np.maximum(np.sort(row)[:-3:-1], 0)
        level = sum(best + ROUNDING >= max(it["score"], second + it["lead"]) for it in levels.values())
        return [
            IDS[at] for at in np.argsort(-row, kind="stable") if max(row[at], weighed[at]) > ROUNDING
        ], int(level)

    (ids, level), (firm_ids, firm_level) = rank(points.every, points.every), rank(points.firm, points.firm)
    worded, worded_level = rank(points.worded, points.every)
    is_agreed = min(level, firm_level) > LOW and ids[0] == firm_ids[0]
    ids, level = (firm_ids, HIGH) if firm_level == HIGH else (ids, min(level, MEDIUM))
    if sample.found["terms"] and worded:
        if worded[0] in ids[:1]:
            ids, level = worded, min(level, max(worded_level, MEDIUM if is_agreed else LOW))
        elif is_agreed or level == HIGH:
            ids, level = [ids[0], *(id for id in worded if id != ids[0])], MEDIUM
        else:
            ids, level = worded, LOW
    if ids and level < HIGH:
        others = (IDS[at] for at in np.argsort(-points.as_runner_up) if points.as_runner_up[at] > -np.inf)
        ids = list(dict.fromkeys([ids[0], *others]))
    return ids, level if sample.found["report"]["incidents"] else min(level, MEDIUM)


def figures(samples: list[Sample], answers: list[Answer]) -> dict[str, list[bool]]:
    results = defaultdict(list)
    for sample, (ids, level) in zip(samples, answers, strict=True):
        is_right = bool(set(ids[:1]) & set(sample.right))
        if sample.is_decidable:
            results["top1"].append(is_right)
            results[f"top1.{sample.kind}"].append(is_right)
            results["top3"].append(bool(set(ids[:3]) & set(sample.right)))
        if level == HIGH or (level == MEDIUM and sample.is_decidable):
            results[CONFIDENCES[level]].append(is_right)
        if sample.wrong:
            results["misleading"].append(bool(set(ids[:1]) & set(sample.wrong)))
    return results


def calibrate(samples: list[Sample], points: list[Points], today: Json) -> Json:
    """The least leads that keep each level's promise. The least scores stay: users' rules aim at them."""
    levels = {name: dict(level) for name, level in today.items()}
    for name, (promised, leads) in PROMISES.items():
        for levels[name]["lead"] in leads:
            found = figures(samples, [answer(*pair, levels) for pair in zip(samples, points, strict=True)])
            if np.mean(found[name]) >= promised:
                break
    return levels


def show(title: str, samples: list[Sample], answers: list[Answer]) -> None:
    for group, is_composed in (("cases", False), ("composed", True)):
        own = [at for at, it in enumerate(samples) if (it.kind == "composed") == is_composed]
        results = figures([samples[at] for at in own], [answers[at] for at in own])
        shares = (f"{name}={np.mean(its):.2f}/{len(its)}" for name, its in sorted(results.items()))
        print(f"{title}, {group}:", *shares)


def inline(row: Floats) -> str:
    """The causes' points as a TOML table on one line."""
    entries = (f"{IDS[at]} = {row[at]:.1f}" for at in np.argsort(-row, kind="stable") if row[at])
    return f"{{ {', '.join(entries)} }}"


def write(model: Model, levels: Json) -> None:
    for id in IDS:
        for number, clause in enumerate(DOCUMENTS[id]["evidence"]):
            weight, judged = model.weights[CLAUSES[id, number]], JUDGED[CLAUSES[id, number]]
            clause["weight"] = tomlkit.value(f"{weight:g}")
            trivia = clause["weight"].trivia
            trivia.comment_ws, trivia.comment = ("", "") if weight == judged else (" ", f"{MARK}{judged:g}")
        (ROOT / f"rules/{id}.toml").write_text(tomlkit.dumps(DOCUMENTS[id]))
    table: Any = tomlkit.parse(LEVELS.read_text())
    for name, level in levels.items():
        table[name]["lead"] = level["lead"]
    LEVELS.write_text(tomlkit.dumps(table))
    table = tomlkit.parse(SITUATIONS.read_text())
    for name, row in zip(SITUATION_NAMES, model.usual, strict=True):
        table[name]["points"] = tomlkit.value(inline(row))
    SITUATIONS.write_text(tomlkit.dumps(table))
    lines = ["# Written by fit/fit.py: the points that each term of a post gives to causes.\n"]
    lines += [f"usual_count = {USUAL_TERMS}\n", "[weights]"]
    for term, row in zip(model.terms, model.leanings, strict=True):
        if row.any():
            lines.append(f"{json.dumps(term, ensure_ascii=False)} = {inline(row)}")
    TERMS.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="put the result into rules/")
    args = parser.parse_args()
    for folder in args.folders:
        if not any(folder.glob("*.json")):
            parser.error(f"no cases in {folder}")

    samples, fixed = [*(case for folder in args.folders for case in cases(folder)), *composed()], list(held())
    diagnose([args.binary], samples + fixed)
    levels = tomllib.loads(LEVELS.read_text())
    show("today", samples, [it.answer for it in samples])

    samples.sort(key=lambda it: it.fold)
    points: list[Points] = []
    without_terms: list[Points] = []
    for fold in range(FOLDS):
        model = fit([it for it in samples if it.fold != fold], fixed, levels)
        unseen = [it for it in samples if it.fold == fold]
        points += weigh(unseen, model)
        without_terms += weigh(unseen, replace(model, leanings=0 * model.leanings))
    levels = calibrate(samples, points, levels)
    for title, its in (("cross-validated without terms", without_terms), ("cross-validated", points)):
        show(title, samples, [answer(*pair, levels) for pair in zip(samples, its, strict=True)])
    print("levels:", levels)
    if args.write:
        write(fit(samples, fixed, levels), levels)


if __name__ == "__main__":
    main()
