//! Code as it arrives: pasted, in notebooks, silenced or hostile.

use super::*;

#[test]
fn pasted_code_is_read_however_it_was_damaged() {
    let code = "model.eval()\nfor x, y in test_loader:\n    out = model(x.to('cuda'))\n    total += criterion(out, y)\n";
    let variants = [
        format!("```python\n{code}```"),
        code.replace("    ", ""),
        code.replace("'cuda'", "‘cuda’").replace("    ", "\u{a0}\u{a0}"),
        code.lines().map(|line| format!("\t{line}\n")).collect(),
        code.replace("    out", "      out"),
        code.replace("    total", "    print out\n    ...\n    total"),
    ];
    for variant in variants {
        let facts = pasted(&format!("Hi, it's my loop (see below:\n\n{variant}\n\nWhat is wrong with it?\n"));
        assert_eq!(shown(&facts, "code.keeps_unvisited_graph").0, "criterion(out, y)", "{variant}");
    }
}

#[test]
fn logs_and_tracebacks_are_not_code() {
    let log = "Namespace(batch_size=8)\nlr=0.1\nTraceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    out = model(x)\nKeyError: 1\n";
    assert!(pasted(log).get("code.present").is_none());
}

#[test]
fn silenced_lines_are_cited_last() {
    let facts = file(&format!(
        "{STEP}    a += loss  # whyoom: ignore[one, two]\n    # whyoom: ignore\n    b += loss\n    c += loss\n"
    ));
    let cites = &facts.get("code.keeps_loss_after_backward").unwrap().cites;
    let ignores: Vec<String> =
        cites.iter().map(|cite| cite.code.as_ref().unwrap().ignores.join(" ")).collect();
    assert_eq!(ignores, ["", "one two", "*"]);
}

#[test]
fn a_notebook_is_cited_by_cell() {
    let cells = serde_json::json!({"cells": [
        {"cell_type": "markdown", "source": "x"},
        {"cell_type": "code", "execution_count": 7, "source": ["!pip install torch\n", STEP, "    total += loss"]},
    ]});
    let facts = facts_of(&crate::source::read(&[("a.ipynb", &cells.to_string())], &[], &[]), &[]);
    let place = &facts.get("code.keeps_loss_after_backward").unwrap().cites[0].place().unwrap();
    assert_eq!((place.cell, place.line), (Some(2), 6));
}

#[test]
fn hostile_code_gets_a_note_and_the_rest_is_read() {
    let doubling: String =
        (0..40).map(|n| format!("def f{n}(x):\n    return f{0}(x), f{0}(x)\n", n + 1)).collect();
    for (damage, note) in [
        (format!("x = {}", "[".repeat(5000)), "nested too deeply"),
        ("def (:".to_owned(), "not valid Python"),
    ] {
        let program = program(&format!("{damage}\n{STEP}    total += loss\n{doubling}f0(1)\n"));
        assert!(program.notes[0].contains(note), "{:?}", program.notes);
        assert!(facts_of(&program, &[]).holds("code.keeps_loss_after_backward"));
    }
    assert!(program(&"x = 1\n".repeat(400_000)).notes[0].contains("more than 2 MiB"));
}

#[test]
fn code_that_multiplies_its_values_is_given_up_with_a_note() {
    let (list, name) = (format!("t = [{}]\n", "x, ".repeat(100)), "a".repeat(50_000));
    let keys: String = (0..200).map(|key| format!("k{key}=1, ")).collect();
    for (setup, line) in [
        (list, "u = zip(t, t, t, t)\n"),
        (format!("d = dict({keys})\n"), "e = dict(**d)\n"),
        (format!("import {name} as q\n"), "q.a\n"),
        (format!("def f():\n    g('{name}')\n"), "f()\n"),
    ] {
        let [few, many] = [10, 5000].map(|times| program(&format!("{STEP}{setup}{}", line.repeat(times))));
        assert!(few.notes.is_empty() && facts_of(&few, &[]).holds("code.trains"), "{line}");
        assert_eq!(many.notes, ["train.py takes too long to follow, so only the code's text was searched."]);
        assert!(facts_of(&many, &[]).get("code.trains").is_none(), "{line}");
    }
}
