use super::*;

const MESSAGE: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 394.00 MiB. GPU 1 has a total \
    capacity of 79.15 GiB of which 1.20 GiB is free. Process 48211 has 414.00 MiB memory in use. Of the allocated \
    memory 74.02 GiB is allocated by PyTorch, and 2.11 GiB is reserved by PyTorch but unallocated.";

fn traceback() -> Vec<&'static str> {
    vec![
        "Traceback (most recent call last):",
        "  File \"/home/someone/projects/segmentation/experiments/second_attempt/train.py\", line 41, in <module>",
        "    loss = net(x)",
        "  File \"/env/lib/linear.py\", line 125, in forward",
        "    return F.linear(x, **kwargs)",
        MESSAGE,
    ]
}

fn texts(input: &str) -> Vec<String> {
    Document::plain("log", input).lines.into_iter().map(|line| line.text).collect()
}

fn prefixed(prefix: &str) -> String {
    let line =
        |(number, line): (usize, &str)| format!("{}{line}\n", prefix.replace('N', &(number * 7).to_string()));
    traceback().into_iter().enumerate().map(line).collect()
}

#[test]
fn strips_prefixes_and_names_their_writer() {
    let nobody = Writer::default;
    let text = |text: &str| Some(text.to_owned());
    for (prefix, writer) in [
        ("[rank5]: ", Writer { rank: Some(5), ..nobody() }),
        ("[default1]:[rank5]: ", Writer { rank: Some(5), local_rank: Some(1), ..nobody() }),
        (" 5: ", Writer { rank: Some(5), ..nobody() }),
        ("0: [rank5]: ", Writer { rank: Some(5), label: text("task 0"), ..nobody() }),
        ("[5] ", Writer { rank: Some(5), ..nobody() }),
        ("[1,5]<stderr>:", Writer { rank: Some(5), ..nobody() }),
        ("[1,mpirank:5,algo-1]<stderr>:", Writer { rank: Some(5), host: text("algo-1"), ..nobody() }),
        ("10.0.0.7: [rank5]: ", Writer { rank: Some(5), host: text("10.0.0.7"), ..nobody() }),
        ("node12: ", Writer { host: text("node12"), ..nobody() }),
        (
            "\x1b[36m(Trainer pid=41, ip=10.0.0.7)\x1b[0m ",
            Writer { pid: Some(41), host: text("10.0.0.7"), label: text("Trainer"), ..nobody() },
        ),
        (
            "(Core pid=41) ERROR 03-04 10:11:12 [core.py:N] ",
            Writer { pid: Some(41), label: text("Core"), ..nobody() },
        ),
        ("trainer-1  | ", Writer { label: text("trainer-1"), ..nobody() }),
        ("api    | ", Writer { label: text("api"), ..nobody() }),
        (
            "[pod/train-0/main] 2026-03-04T10:11:12.N+09:00 ",
            Writer { label: text("train-0/main"), ..nobody() },
        ),
        ("Mar  4 10:11:12 node12 python[41]: ", Writer { host: text("node12"), pid: Some(41), ..nobody() }),
        ("test\tRun it\t2026-03-04T10:11:12.NZ ", Writer { label: text("test"), ..nobody() }),
        ("<<gpu7 @ Nms>> ", Writer { label: text("gpu7"), ..nobody() }),
        ("{Rank 3, tick N} ", Writer { rank: Some(3), ..nobody() }),
        ("2026-03-04T10:11:12.NZ stderr F ", nobody()),
        ("2026-03-04T10:11:12.NZ 01E ", nobody()),
        ("[2026-03-04T10:11:12.NZ] ", nobody()),
        ("10:11:12  ", nobody()),
        ("2026-03-04 10:11:12,N - app.train - ERROR - ", nobody()),
        ("2026-03-04 10:11:12.N | ERROR    | app:step:41 - ", nobody()),
        ("[2026-03-04 10:11:12,N] [ERROR] [launch.py:316:main] ", nobody()),
        ("E0304 10:11:12.N 4100 torch/api.py:869] ", nobody()),
        ("ERROR:root:", nobody()),
        ("N.5s N ", nobody()),
        ("E           ", nobody()),
        ("> > ", nobody()),
        ("&gt; ", nobody()),
        ("# ", nobody()),
        ("    | ", nobody()),
    ] {
        let lines = Document::plain("log", &prefixed(prefix)).lines;
        assert_eq!(lines.iter().map(|line| &line.text).collect::<Vec<_>>(), traceback(), "{prefix}");
        assert!(lines.iter().all(|line| *line.writer == writer), "{prefix}: {:?}", lines[0].writer);
    }
}

#[test]
fn a_margin_goes_but_a_counter_and_a_task_stay() {
    let failure = "RuntimeError: CUDA out of memory";
    assert_eq!(texts(&format!("Help:\n7-step 1\n8-\n9:{failure}\n")), ["Help:", "step 1", "", failure]);
    assert_eq!(texts("1\t0.5\n2\t0.4\n3\t0.3\n"), ["1\t0.5", "2\t0.4", "3\t0.3"]);
    let tasks: String = (0..4).map(|task| format!("{task}: {failure}\n")).collect();
    let ranks = Vec::from_iter(Document::plain("log", &tasks).lines.iter().map(|line| line.writer.rank));
    assert_eq!(ranks, [0, 1, 2, 3].map(Some));
}

#[test]
fn a_duration_in_a_message_is_no_part_of_its_header() {
    let message = "Epoch: [0]  [10/96]  eta: 0:32:01  loss: 5.1";
    assert_eq!(texts(&format!("start\n2026-03-04 10:11:12 {message}"))[1], message);
}

#[test]
fn an_input_on_one_line_is_cut_where_its_lines_began() {
    let lines = [
        "It dies around step 900, whatever I try.",
        "```",
        "2026-03-04 10:11:12,123 - job - INFO - epoch 1 begins",
        "Epoch 1 step 5 loss 0.5",
        "Epoch 1 step 6 loss 0.4",
        "[trainer] Batch size = 64",
        "{'loss': 0.3, 'epoch': 0.1}",
        "+-----------------+",
        "| 0 1906MiB / 8111MiB |",
        "| 1 2MiB / 8111MiB |",
        "```",
        "Is that normal? I had thought that it would fit.",
    ];
    assert_eq!(texts(&lines.join(" ")), texts(&lines.join("\n")));
}

#[test]
fn a_message_that_stands_alone_is_not_cut() {
    for fixture in ["byte_encoder", "house_prices"] {
        let log = std::fs::read_to_string(format!(
            "{}/fixtures/captured/{fixture}.log",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let message = log.lines().find(|line| line.contains("Tried to allocate")).unwrap();
        assert_eq!(texts(message), [message]);
    }
}

#[test]
fn a_mark_on_every_line_makes_none_a_loggers() {
    let lines = Document::plain("log", "web-1  | hello there\nweb-1  | INFO:root:bye\n").lines;
    assert_eq!([&lines[0].prefix, &lines[1].prefix], ["", "INFO:root:"]);
}

#[test]
fn a_notebooks_traceback_shows_a_prefix_too() {
    let lines = ["Cell In[4], line 2", "      1 x = 1", "----> 2 net(x)", "RuntimeError: no"];
    let log: String =
        (lines.iter().enumerate()).map(|(at, line)| format!("~k{at}+{at}ms~ {line}\n")).collect();
    assert_eq!(texts(&format!("start\n\n{log}"))[2..], lines);
}

#[test]
fn a_launchers_mark_is_learned_without_a_traceback() {
    assert_eq!(texts("node1: a\nnode2:   b\nnode1: c"), ["a", "  b", "c"]);
    assert_eq!(texts("<+1ms> a\n<+25ms> out of memory"), ["a", "out of memory"]);
    assert_eq!(texts("[1/9] a\n[2/9] b"), ["[1/9] a", "[2/9] b"]);
}

#[test]
fn undoes_pastes_and_containers() {
    let clean = traceback().join("\n");
    let quoted = serde_json::to_string(&clean).unwrap();
    let docker =
        |line: &str| format!("{}\n", serde_json::json!({ "log": format!("{line}\n"), "stream": "stderr" }));
    for (what, input) in [
        ("one line", traceback().iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ")),
        ("escaped", quoted.clone()),
        ("escaped twice", serde_json::to_string(&quoted).unwrap()),
        ("syslog", clean.replace('\n', "#012")),
        (
            "html",
            format!(
                "<pre><code>{}</code></pre>",
                clean.replace('<', "&lt;").replace('"', "&quot;").replace('\n', "<br>")
            ),
        ),
        ("forum", clean.replace("File \"", "File “").replace("\",", "”,").replace(' ', "\u{a0}")),
        ("bold", clean.replace(MESSAGE, &format!("**{MESSAGE}**"))),
        ("backticks", format!("`{clean}`")),
        ("lost escapes", clean.replace("loss", "[1;31mloss[0m").replace("return", "^[[32mreturn^[[0m")),
        (
            "controls",
            clean.replace("GPU 1", "GPU \x01").replace("loss", "\0lx\x08oss\x07\u{202e}\x1b]0;title\x07"),
        ),
        ("docker", traceback().into_iter().map(docker).collect()),
        ("structured", format!(r#"{{"level":"error","detail":{{"why":{quoted}}}}}"#)),
    ] {
        assert_eq!(texts(&input), traceback(), "{what}");
    }
    assert_eq!(texts(&format!("step 1\\n{MESSAGE}")), ["step 1", MESSAGE]);
    assert_eq!(texts(&format!(r"torch\nn\modules: {MESSAGE}")).len(), 1);
    assert_eq!(texts("```Traceback (most\nlast```"), ["```", "Traceback (most", "last", "```"]);
    assert_eq!(
        texts("[/a/b.py](https://localhost:8080/#) in f(x)\n–> 12 y"),
        ["/a/b.py in f(x)", "---> 12 y"]
    );
    assert_eq!(texts(r#"{"msg":"trained","step":4,"ts":17}"#), ["trained step=4"]);
}

#[test]
fn joins_lines_that_a_container_split() {
    let stamp = "2026-03-04T10:11:12.5Z";
    assert_eq!(
        texts(&format!("{stamp} stderr P ab\n{stamp} stderr F cd\n{stamp} stderr F e")),
        ["abcd", "e"]
    );
    assert_eq!(texts(&format!("{stamp} 01E ab\n{stamp} 01E+cd")), ["abcd"]);
    let long = "x".repeat(16 << 10);
    assert_eq!(texts(&format!("{{\"log\":\"{long}\"}}\n{{\"log\":\"y\\n\"}}")), [long + "y"]);
}

#[test]
fn rejoins_a_traceback_cut_at_any_width() {
    for width in 44..100 {
        let cut =
            |line: &'static str| line.as_bytes().chunks(width).map(|part| str::from_utf8(part).unwrap());
        let parts: Vec<&str> = traceback().into_iter().flat_map(cut).collect();
        assert_eq!(texts(&parts.join("\n")), traceback(), "width {width}");
    }
}

#[test]
fn rejoins_any_failure_cut_at_a_usual_width() {
    let line = format!("FAILED {} - CUBLAS_STATUS_ALLOC_FAILED", "x".repeat(53));
    assert_eq!(texts(&format!("{}\n{}\ndone", &line[..80], &line[80..])), [&line, "done"]);
}

#[test]
fn rejoins_a_message_wrapped_between_words() {
    for width in 30..120 {
        for separator in ["\n", "\n\n", " \n      "] {
            let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
            let input = textwrap::wrap(MESSAGE, options).join(separator) + "\nIs this a bug?";
            assert_eq!(texts(&input), [MESSAGE, "Is this a bug?"], "width {width}");
        }
    }
    assert_eq!(texts(&format!("{MESSAGE}\n{MESSAGE}")).len(), 2);
}

#[test]
fn redraws_share_their_line_and_their_writer() {
    let input = "one\r\n[default1]:\r 10%|#| 1/9 [00:01<00:09]\r\x1b[A 20%|#| 2/9 [00:02<00:08][rank3]: Traceback (most recent call last):\nend";
    let lines = Document::plain("log", input).lines;
    let seen: Vec<_> =
        lines.iter().map(|line| (line.place.line, line.writer.local_rank, line.text.trim())).collect();
    let bars = [(2, Some(1), "10%|#| 1/9 [00:01<00:09]"), (2, Some(1), "20%|#| 2/9 [00:02<00:08]")];
    assert_eq!(seen[2..4], bars);
    assert_eq!(seen[4..], [(2, Some(1), traceback()[0]), (3, None, "end")]);
    assert_eq!(lines[4].writer.rank, Some(3));
}

#[test]
fn takes_a_traceback_out_of_its_box() {
    let input = "\
╭─ Traceback (most recent call last) ──╮
│ /home/someone/projects/second_try/tr │
│ ain.py:41 in step                    │
│                                      │
│   40 │   for x in data:              │
│ ❱ 41 │   │   net(x)                  │
╰──────────────────────────────────────╯
RuntimeError: Unable to find a valid
cuDNN algorithm
done";
    let expected = [
        traceback()[0],
        "/home/someone/projects/second_try/train.py:41 in step",
        "",
        "  40     for x in data:",
        "❱ 41         net(x)",
        "RuntimeError: Unable to find a valid cuDNN algorithm",
        "done",
    ];
    assert_eq!(texts(input), expected);
}

#[test]
fn takes_apart_a_box_that_lost_its_top_its_edge_and_its_padding() {
    let input = "│ 40 │ x = 1 │\n│ ❱ 41 │ net(x)\n│ │\n│ /env/li │\n│ near.py:12 │\n│ 5 in forward │\n╰──╯";
    assert_eq!(texts(input), ["40   x = 1", "❱ 41   net(x)", "", "/env/linear.py:125 in forward"]);
    let table = "│ 0 │ encoder │ 217 M │";
    assert_eq!(texts(table), [table]);
}

#[test]
fn takes_apart_a_notebooks_traceback_on_one_line() {
    let lines = [
        "RuntimeError Traceback (most recent call last)",
        "Cell In[7], line 2 1 x = load()",
        "----> 2 net(x)",
        "/env/linear.py in forward(self, x) 86",
        "---> 87 return F.linear(x)",
        "    88",
        "File /env/functional.py:9, in linear(x)",
        "-> 9 out = x @ w",
        MESSAGE,
    ];
    assert_eq!(texts(&lines.map(str::trim).join(" ")), lines);
}

#[test]
fn leaves_code_and_tables_as_they_are() {
    let input = r#"```python
class Net(nn.Module):
	def forward(self, x: int, **kwargs):
        print("out of memory\n", "C:\new\train.py")
        text = text.replace("<br />", " ")
        y = model(
            **inputs, **EXTRA
        )[0](x) ** 2
E   = 3
lr: 0.1
>>> x = 1
```
>       assert net(x)
| Allocated memory      |  21480 MiB |  21902 MiB |    913 GiB |    892 GiB |
|       from large pool |  21466 MiB |  21889 MiB |    911 GiB |    890 GiB |
+-----------------------------------------+------------------------+
|   0  NVIDIA A100-SXM4-80GB          On  |   00000000:07:00.0 Off |
|=========================================+========================|
| N/A   31C    P0             61W /  400W |   1234MiB /  81920MiB  |
0 | encoder | Encoder | 217 M
ERROR: Unexpected bus error encountered in worker.
[Rank 0] (after 1 iterations) memory (MB) | allocated: 41210.55"#;
    assert_eq!(texts(input), input.lines().collect::<Vec<_>>());
}

#[test]
fn tables_lose_their_prefix_and_nothing_else() {
    let table = [
        "|===========|",
        "|  PyTorch CUDA memory summary  |",
        "|-----------|",
        "| Allocated memory |  4 MiB |",
    ];
    for prefix in ["2026-03-04 10:11:12,345 INFO ", "10:11:12 ", "app~3 "] {
        assert_eq!(texts(&table.map(|row| format!("{prefix}{row}\n")).concat()), table, "{prefix}");
    }
    assert_eq!(texts(&table.join(" ")), table);
}

#[test]
fn an_endless_line_is_cut_at_each_message() {
    assert_eq!(texts(&MESSAGE.repeat(100)).len(), 100);
}

#[test]
fn escaped_newlines_cannot_unfold_without_bound() {
    let document =
        Document::plain("log", &format!("{TRACEBACK}:{}\\n{MESSAGE}", "\\n".repeat(2 * split::MAX_LINES)));
    assert_eq!(document.lines.len(), split::MAX_LINES + 1);
    assert_eq!(document.lines[split::MAX_LINES].text, MESSAGE);
    assert!(document.notes[0].contains("unfolds"));
}
