#!/usr/bin/env python3
"""Fits the evidence weights, the terms and the confidence levels, and prints cross-validated figures.

    fit/fit.py target/debug/whyoom FOLDER... [--write]

The binary must be built from this checkout. docs/accuracy.md describes the method and the folders.
"""

import argparse
import json
import re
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
TERMS = ROOT / "rules/tables/terms.tsv"
LEVELS = ROOT / "rules/tables/confidence.toml"
RULES = {path.stem: tomllib.loads(path.read_text()) for path in sorted(ROOT.glob("rules/*.toml"))}
IDS = list(RULES)
CLAUSES = {key: at for at, key in enumerate((id, n) for id in IDS for n in range(len(RULES[id]["evidence"])))}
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
OF_POSTS = re.compile(r"said\.|code\.(is_pasted|is_excerpt|shows_fault|may_|remakes|set_on)")
PULL_TO_JUDGED = np.array(
    [0.25 if OF_POSTS.search(RULES[id]["evidence"][n]["when"]) else 6.0 for id, n in CLAUSES]
)
# Beside a real case that an expert could decide.
COMPOSED_WORTH = 0.25
UNDECIDABLE_WORTH = 0.5
# A cause that the evidence rules out misleads, where any other wrong one only fails to help.
COST_OF_RULED_OUT = 9
TERM_SHRINKAGE = 0.5
# How freely the terms with each mark may move; plain words have none.
TERM_FREEDOMS = {"@": 1.0, "[": 0.5, ":": 1.3}
WORD_FREEDOM = 1.5
# A rarer term would only recognise its posts.
LEAST_TERM_USES = 8
MOST_TERM_WEIGHTS = 7000
MOST_REFITS = 5
# How often a first cause of each level must be right out of sample, and the leads to try.
PROMISES = {"high": (0.96, (3.0, 3.5, 4.0)), "medium": (0.85, (1.0, 1.25, 1.5, 1.75, 2.0))}
# As in src/rules/rank.rs and likeness.rs.
ROUNDING = 1e-6
MAX_LAG = 8
TRUST_IN_POSTS, TRUST_IN_LOGS = 2.0, 0.75
USUAL_SHARE, NOTABLE_SHARE = 0.03, 0.12
MEDIUM_LEAD, FIRM_LAG = 2.0, 3.0
STIFFNESS = 30.0
MARGIN = 0.25


@dataclass
class Sample:
    """One input, its right answer, and what the binary makes of it."""

    input: Json
    kind: str = "held"
    right: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    is_composed: bool = False
    emphasis: float = 1.0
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
    def worth(self) -> float:
        worths = {"none": UNDECIDABLE_WORTH, "held": COMPOSED_WORTH}
        return self.emphasis * (COMPOSED_WORTH if self.is_composed else worths.get(self.kind, 1.0))

    @property
    def fold(self) -> int:
        return zlib.crc32(json.dumps(self.input).encode()) % FOLDS


@dataclass
class Model:
    weights: Floats
    terms: list[str]
    points: Floats


class Points(NamedTuple):
    """Each rule's score for one sample; minus infinity where it is out of the running."""

    every: Floats
    firm: Floats
    likeness: Floats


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
            right = [post["cause"], *post.get("also", [])]
            yield Sample({"log": post["text"]}, post.get("from", "prose"), right, post.get("wrong", []), True)


def held() -> Iterator[Sample]:
    """The rules' examples and the fixtures, whose answers the fit must keep."""
    for id, rule in RULES.items():
        for example in rule["example"]:
            right, wrong = ([id] if example.get("first") is wanted else [] for wanted in (True, False))
            yield Sample(example, right=right, wrong=wrong)
    for log in sorted(ROOT.glob("fixtures/*/*.log")):
        answer = tomllib.loads(log.with_suffix(".toml").read_text())
        source = read(log.with_name(answer["source"])) if "source" in answer else None
        given = {"log": read(log), "source": source, "facts": answer.get("facts", {})}
        yield Sample(given, right=[answer["cause"]] if "cause" in answer else [])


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


def surprise(
    samples: list[Sample], temperature: float, wanted: Callable[[Sample], set[str]] = lambda it: it.acceptable
) -> Callable[[Floats], tuple[float, Floats]]:
    """The function from scores to the negative log-likelihood of the wanted causes, and its gradient."""
    is_right = np.array([[id in ids for id in IDS] for ids in map(wanted, samples)])
    worth = np.array([sample.worth for sample in samples])

    def of(points: Floats) -> tuple[float, Floats]:
        every = points / temperature
        right = np.where(is_right, every, -np.inf)
        loss = worth @ (special.logsumexp(every, axis=1) - special.logsumexp(right, axis=1))
        slope = special.softmax(every, axis=1) - special.softmax(right, axis=1)
        return loss, worth[:, None] * slope / temperature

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
    (rows, barred), loss_of = design([it.found["all"] for it in samples]), surprise(samples, TEMPERATURE)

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
    columns = {term: at for at, term in enumerate(terms)}
    cells = [
        (worth, at, columns[term])
        for at, sample in enumerate(samples)
        for term, worth in sample.found["terms"]
        if term in columns
    ]
    worths, *places = zip(*cells, strict=True)
    return sparse.csr_array((worths, places), (len(samples), len(terms)))


def impossible(samples: list[Sample]) -> Floats:
    """Minus infinity to add where a fact shuts a cause out."""
    return np.array([[0 if id in it.found["possible"] else -np.inf for id in IDS] for it in samples])


def fit_terms(samples: list[Sample]) -> tuple[list[str], Floats]:
    """A logistic regression that does not see the evidence, as it serves where the evidence fails.

    It is fitted again on the entries that matter most.
    """
    samples = [it for it in samples if it.right or it.wrong]
    samples = [it for it in samples if it.is_weighed and it.acceptable & set(it.found["possible"])]
    # A term counts only if composed posts have it, so that no real case is known by a word of its own.
    uses = Counter(
        term for it in samples for term, _ in it.found["terms"] if it.is_composed or term[0] == ":"
    )
    terms = sorted(term for term, count in uses.items() if count >= LEAST_TERM_USES)
    freedom = np.array([[TERM_FREEDOMS.get(term[0], WORD_FREEDOM)] for term in terms])
    rows, barred, loss_of = bags(samples, terms), impossible(samples), surprise(samples, 1)

    harm_of = surprise(samples, 1, lambda it: set(IDS) - set(it.wrong))

    def objective(flat: Floats, scale: Floats) -> tuple[float, Floats]:
        points = barred + rows @ (scale * flat.reshape(scale.shape))
        (loss, slope), (harm, harm_slope) = loss_of(points), harm_of(points)
        loss, slope = loss + COST_OF_RULED_OUT * harm, slope + COST_OF_RULED_OUT * harm_slope
        gradient = (scale * (rows.T @ slope)).ravel() + 2 * TERM_SHRINKAGE * flat
        return loss + TERM_SHRINKAGE * float(flat @ flat), gradient

    def solve(scale: Floats) -> Floats:
        found = optimize.minimize(
            objective, np.zeros(scale.size), (scale,), "L-BFGS-B", jac=True, options={"maxiter": 60}
        )
        return np.asarray(scale * found.x.reshape(scale.shape))

    # A small entry matters if its term is common.
    effect = abs(solve(freedom * np.ones(len(IDS)))) * np.asarray(rows.power(2).sum(axis=0))[:, None] ** 0.25
    return terms, solve(freedom * (effect >= np.sort(effect, axis=None)[-MOST_TERM_WEIGHTS:][0])).round(1)


def fit(samples: list[Sample], fixed: list[Sample], levels: Json) -> Model:
    sure = [
        it for it in samples if not it.is_composed and it.answer[1] == HIGH and it.answer[0][0] in it.right
    ]
    return Model(fit_weights(samples, promises(fixed + sure, levels)), *fit_terms(samples + fixed))


def weigh(samples: list[Sample], model: Model) -> Iterator[Points]:
    every = scores([it.found["all"] for it in samples], model.weights)
    firm = scores(
        [it.found["all"] if it.found["firm"] is None else it.found["firm"] for it in samples], model.weights
    )
    return map(Points, every, firm, bags(samples, model.terms) @ model.points + impossible(samples))


def answer(sample: Sample, points: Points, levels: Json) -> Answer:
    """What src/rules/judge.rs would make of these scores."""

    def rank(row: Floats) -> tuple[int, int]:
        best, second = np.maximum(np.sort(row)[:-3:-1], 0)
        reaches = (best + ROUNDING >= max(it["score"], second + it["lead"]) for it in levels.values())
        return int(np.argmax(row)), sum(map(int, reaches))

    if not sample.is_weighed:
        return sample.answer
    (leader, level), (firm_leader, firm_level) = rank(points.every), rank(points.firm)
    is_firm = min(level, firm_level) > LOW and leader == firm_leader
    leader, level = (firm_leader, HIGH) if firm_level == HIGH else (leader, min(level, MEDIUM))

    is_post, evidence = sample.found["is_post"], np.nan_to_num(points.every, neginf=0)
    share, is_supported = special.softmax(points.likeness), evidence > ROUNDING
    is_listed = is_supported | (share >= USUAL_SHARE) & (evidence == 0)
    is_listed &= evidence >= evidence[leader] - MAX_LAG
    odds = evidence + (TRUST_IN_POSTS if is_post else TRUST_IN_LOGS) * points.likeness
    order = [at for at in np.argsort(-odds, kind="stable") if is_listed[at]]
    lead = odds[order[0]] - odds[order[1]] if order[1:] else np.inf
    is_firm &= not is_post or odds[order].max(initial=-np.inf) - odds[leader] <= FIRM_LAG
    if level == HIGH:
        level = MEDIUM if is_post and order[0] != leader else HIGH
    elif not is_firm and (order[:1] != [leader] or lead < MEDIUM_LEAD):
        may_lead = is_supported | is_post & (share >= NOTABLE_SHARE)
        leader, level = next((at for at in order if may_lead[at]), leader), LOW
    ids = [IDS[at] for at in dict.fromkeys([leader, *order])]
    return ids, level if sample.found["report"]["incidents"] else min(level, MEDIUM)


def keeping(model: Model, samples: list[Sample], fixed: list[Sample], levels: Json) -> Model:
    """Fits the terms again, with ever more emphasis on the examples and fixtures that they overturn."""
    for _ in range(MOST_REFITS):
        firsts = (answer(*pair, levels)[0][:1] for pair in zip(fixed, weigh(fixed, model), strict=True))
        lost = [it for it, first in zip(fixed, firsts, strict=True) if not it.acceptable.issuperset(first)]
        if not lost:
            break
        for sample in lost:
            sample.emphasis *= 4
        model = Model(model.weights, *fit_terms(samples + fixed))
    return model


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
        own = [at for at, it in enumerate(samples) if it.is_composed == is_composed]
        results = figures([samples[at] for at in own], [answers[at] for at in own])
        shares = (f"{name}={np.mean(its):.2f}/{len(its)}" for name, its in sorted(results.items()))
        print(f"{title}, {group}:", *shares)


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
    lines = []
    for term, row in zip(model.terms, model.points, strict=True):
        entries = [f"{IDS[at]} {row[at]:.1f}" for at in np.argsort(-row, kind="stable") if row[at]]
        lines += ["\t".join([term, *entries]) + "\n"] if entries else []
    TERMS.write_text("".join(lines))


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
        without_terms += weigh(unseen, replace(model, points=0 * model.points))
    levels = calibrate(samples, points, levels)
    for title, its in (("cross-validated without terms", without_terms), ("cross-validated", points)):
        show(title, samples, [answer(*pair, levels) for pair in zip(samples, its, strict=True)])
    print("levels:", levels)
    if args.write:
        write(keeping(fit(samples, fixed, levels), samples, fixed, levels), levels)


if __name__ == "__main__":
    main()
