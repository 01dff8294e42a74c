use super::*;
use crate::size::MIB;

fn message(tried: u32) -> String {
    format!(
        "CUDA out of memory. Tried to allocate {tried}.00 MiB (GPU 0; 16.00 GiB total capacity; 14.00 GiB already \
         allocated; 10.00 MiB free; 15.00 GiB reserved in total by PyTorch)"
    )
}

/// A traceback from `outer` down to a statement in `net.py`.
fn traceback(outer: &str, code: &str, exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/w/train.py\", line 9, in {outer}\n    step()\n  \
         File \"/w/net.py\", line 41, in forward\n    {code}\n{exception}\n"
    )
}

fn crash(tried: u32) -> String {
    traceback("<module>", "y = self.up(x)", &format!("RuntimeError: {}", message(tried)))
}

fn caught(tried: u32) -> String {
    crash(tried).replace("<module>", "handle")
}

fn steps(range: std::ops::Range<u32>) -> String {
    range.map(|step| format!("step {step}/1000 loss 1.93\n")).collect()
}

fn of_rank(rank: u32, text: &str) -> String {
    text.lines().map(|line| format!("[rank{rank}]: {line}\n")).collect()
}

fn with<T>(files: &[(&str, &str)], check: impl FnOnce(Findings<'_>) -> T) -> T {
    let documents: Vec<_> = files.iter().map(|(name, text)| ParsedLog::plain(name, text)).collect();
    check(find(&Vec::from_iter(&documents)))
}

fn only<T>(text: &str, check: impl FnOnce(&Incident<'_>) -> T) -> T {
    with(&[("log", text)], |findings| {
        assert_eq!(findings.incidents.len(), 1, "{text}");
        check(&findings.incidents[0])
    })
}

fn outcomes(text: &str) -> Vec<Outcome> {
    with(&[("log", text)], |findings| findings.incidents.iter().map(|incident| incident.outcome).collect())
}

fn mentions(incident: &Incident<'_>, words: &str) -> bool {
    incident.scene.lines.iter().any(|line| line.text.contains(words))
}

#[test]
fn ranks_that_fail_together_are_one_incident() {
    let elsewhere = crash(64).replace("self.up", "self.down");
    let mut text: String = (0..512)
        .map(|n| (n + 5) % 512)
        .map(|rank| of_rank(rank, &if rank == 77 { elsewhere.clone() } else { crash(20) }))
        .collect();
    text += "Watchdog caught collective operation timeout\nSending process 41 closing signal SIGTERM\nSending process 42 closing signal SIGTERM\n";
    text += "failed (exitcode: -9) local_rank: 1 (pid: 4121)\n";
    only(&text, |incident| {
        assert_eq!((incident.count, incident.ranks.len(), incident.first_rank), (512, 512, Some(5)));
        assert_eq!((incident.outcome, &incident.differing_ranks[..]), (Outcome::Fatal, &[77][..]));
        let ranks: Vec<_> = incident.occurrences.iter().filter_map(|occurrence| occurrence.rank).collect();
        assert_eq!((ranks.len(), ranks[0], ranks[31], ranks.contains(&77)), (32, 5, 4, true));
        assert_eq!(incident.fallout.len(), 3);
    });
}

#[test]
fn a_logged_and_re_raised_error_is_one_incident_with_the_whole_stack() {
    let inner = traceback("load", "y = self.up(x)", &format!("RuntimeError: {}", message(20)));
    let outer = traceback("<module>", "raise Failed() from error", "app.Failed: no model")
        .replace("net.py\", line 41, in forward", "train.py\", line 12, in load");
    let text = format!(
        "Error: {}\n{inner}\nThe above exception was the direct cause of the following exception:\n\n{outer}",
        message(20)
    );
    only(&text, |incident| {
        let functions: Vec<_> = incident.occurrences[incident.primary]
            .frames
            .iter()
            .map(|frame| frame.function.as_str())
            .collect();
        assert_eq!((functions, incident.outcome), (vec!["<module>", "load", "forward"], Outcome::Fatal));
    });
    assert_eq!(with(&[("log", &text)], |findings| findings.last_exception), None);
}

#[test]
fn torchruns_copy_of_a_traceback_is_not_counted() {
    let copy = crash(20)
        .replace("Traceback", "traceback : Traceback")
        .lines()
        .map(|line| format!("  {line}\n"))
        .collect::<String>();
    assert_eq!(
        only(&(crash(20) + "Root Cause (first observed failure):\n" + &copy), |incident| incident.count),
        1
    );
}

#[test]
fn repeats_are_counted_with_those_left_out() {
    let text: String =
        (0..100).map(|round| steps(round * 5..round * 5 + 5) + &caught(400 + 2 * round)).collect();
    let mut log = ParsedLog::plain("log", &text);
    log.document.lines.last_mut().unwrap().omitted_repeats = 1000;
    let incidents = find(&[&log]).incidents;
    assert_eq!((incidents.len(), incidents[0].count), (1, 1100));
    assert_eq!(incidents[0].occurrences.last().unwrap().event().tried, Some(598 * MIB));
}

#[test]
fn outcome_follows_what_the_process_did_next() {
    use Outcome::{Fatal, Survived, Unknown};
    let closing_bar = " 37%|###  | 370/1000 [02:11<03:43,  2.82it/s]\n";
    let cases = [
        (crash(20), Fatal),
        (message(20), Unknown),
        (caught(20), Unknown),
        (caught(20) + closing_bar, Unknown),
        (caught(20) + "srun: error: n1: task 0: Exited with exit code 1\n", Fatal),
        (caught(20) + &steps(5..6), Survived),
        (caught(20) + "\nThe whole log:\n" + &steps(5..8), Unknown),
        (steps(1..5) + "RuntimeError: " + &message(20) + "\n" + &steps(5..8), Survived),
        (caught(20) + "\"POST /v1/embed HTTP/1.1\" 200 OK\n", Survived),
        (steps(1..5) + "WARNING: ran out of memory, skipping batch\n" + &steps(5..6), Survived),
        (steps(1..5) + "WARNING: ran out of memory, skipping batch\n", Unknown),
        (steps(1..5) + &crash(20) + &steps(5..8), Survived),
        (steps(1..5) + &crash(20) + &steps(71..74), Fatal),
        (steps(100..101) + &crash(20) + &steps(200..201) + &steps(300..301), Survived),
        (steps(50..55) + &crash(20) + &steps(1..4), Fatal),
        (crash(20) + &steps(1..4), Fatal),
        (steps(1..5) + &of_rank(1, &crash(20)) + &steps(5..8), Fatal),
        (caught(20) + &steps(5..8) + &caught(22), Unknown),
        ("Killed\n".to_owned() + &steps(5..8), Fatal),
    ];
    for (text, outcome) in cases {
        assert_eq!(outcomes(&text), [outcome], "{text}");
    }
}

#[test]
fn the_failure_that_ended_the_job_comes_first() {
    let text = caught(20).replace("self.up", "self.down") + &steps(1..5) + &crash(64);
    assert_eq!(outcomes(&text), [Outcome::Fatal, Outcome::Survived]);
}

#[test]
fn a_kill_is_a_failure_unless_the_job_was_already_dead() {
    assert_eq!(outcomes(&(traceback("<module>", "y = d[k]", "KeyError: 'k'") + "Killed\n")), []);
    let text = "run.sh: line 3: 41 Killed   python t.py\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n";
    assert_eq!(
        only(text, |incident| incident.occurrences[incident.primary].failure.kind.clone()),
        "slurm-oom-kill"
    );
    let block = "  host      : node12\n  rank      : 5 (local_rank: 1)\n  exitcode  : -9 (pid: 4121)\n";
    let event = only(block, |incident| incident.occurrences[0].event());
    assert_eq!((event.host.as_deref(), event.rank, event.local_rank), (Some("node12"), Some(5), Some(1)));
}

#[test]
fn appended_runs_lend_each_other_nothing() {
    let banner = "Loading the data set\nBuilding the model\nUsing device cuda\nStarting the trainer\n";
    let openings = [
        "$ python train.py --tag TAG\n".to_owned(),
        "Namespace(tag='TAG')\n".to_owned(),
        format!("{banner}tag: TAG\n"),
    ];
    for opening in openings {
        let run = |tag: &str| opening.replace("TAG", tag) + &steps(1..4);
        let key_error = traceback("<module>", "y = d[k]", "KeyError: 'k'");
        let text = run("first") + &run("second") + &key_error + &run("own") + &crash(20) + &run("later");
        let seen =
            only(&text, |incident| ["first", "second", "own", "later"].map(|tag| mentions(incident, tag)));
        assert_eq!(seen, [false, false, true, false], "{opening}");
    }
}

#[test]
fn runs_are_told_apart_in_a_file_that_opens_with_a_crash() {
    let key_error = traceback("<module>", "y = d[k]", "KeyError: 'k'");
    let start =
        |tag: &str| format!("Loading the data set\nBuilding the model\nUsing device cuda\ntag: {tag}\n");
    let text = key_error.clone() + &start("first") + &key_error + &start("own") + &crash(20);
    assert_eq!(only(&text, |incident| ["first", "own"].map(|tag| mentions(incident, tag))), [false, true]);
}

#[test]
fn damaged_logs_never_panic() {
    let whole =
        steps(1..3) + &of_rank(1, &crash(20)) + "│ ❱ 4 │ é = f(\nCell In[é], line 2\nKilled\n" + &caught(22);
    for (at, _) in whole.char_indices() {
        let (head, tail) = whole.split_at(at);
        let incidents =
            with(&[("a", &format!("{tail}{head}")), ("b", "")], |findings| findings.incidents.len());
        assert!(incidents > 0, "cut at {at}");
    }
}

#[test]
fn a_posters_notes_and_a_jobs_folds_stay_in_the_scene() {
    assert!(only(&(crash(20) + "I start it with\n$ python train.py --tag own\n"), |incident| mentions(
        incident, "own"
    )));
    let fold = |number: u32| {
        format!("Starting fold {number}\nBuilding the model\nUsing device cuda\nStarting the trainer\n")
            + &steps(1..4)
    };
    assert!(only(&(fold(1) + &fold(2) + &crash(20)), |incident| mentions(incident, "fold 1")));
}

#[test]
fn a_jobs_files_are_read_together() {
    let (one, other) = (of_rank(0, &crash(20)), of_rank(1, &crash(64).replace("self.up", "self.down")));
    let out = "batch_size=8\nRoot Cause (first observed failure):\n  rank      : 1 (local_rank: 1)\n";
    with(&[("0.err", &one), ("1.err", &other), ("job.out", out)], |findings| {
        let [incident] = &findings.incidents[..] else { panic!("{findings:?}") };
        assert_eq!((&incident.ranks[..], incident.first_rank), (&[0, 1][..], Some(1)));
        assert!(mentions(incident, "batch_size") && findings.notes.is_empty());
    });
}

#[test]
fn different_jobs_are_kept_apart_and_pointed_to_triage() {
    let (one, other) = ("batch_size=8\n".to_owned() + &crash(20), crash(64));
    with(&[("a.log", &one), ("b.log", &other)], |findings| {
        assert!(findings.notes[0].contains("whyoom triage"));
        let lent: Vec<_> =
            findings.incidents.iter().map(|incident| mentions(incident, "batch_size")).collect();
        assert_eq!(lent, [true, false]);
    });
    assert_eq!(
        with(&[("slurm-1001.out", "ok"), ("slurm-1002.out", &other)], |findings| findings.notes.len()),
        1
    );
}

#[test]
fn a_fingerprint_outlives_reruns_and_tells_failures_apart() {
    let fingerprint = |text: &str| only(text, |incident| incident.fingerprint.clone());
    let first = fingerprint(&crash(20));
    assert_eq!(first, "v1:8f1055809152", "stored fingerprints must keep their meaning");
    assert_eq!(
        fingerprint(&of_rank(3, &crash(64).replace("/w/", "/runner/7/").replace("line 41", "line 58"))),
        first
    );
    for (old, new) in
        [("self.up", "self.down"), ("net.py", "head.py"), ("CUDA", "HIP"), ("step()", "loss.backward()")]
    {
        assert_ne!(fingerprint(&crash(20).replace(old, new)), first, "{new}");
    }
}

#[test]
fn incidents_past_the_limit_are_noted() {
    let text: String = (0..30)
        .map(|layer| caught(20).replace("self.up", &format!("self.up{layer}")) + &steps(layer..layer + 1))
        .collect();
    with(&[("log", &text)], |findings| {
        assert_eq!(findings.incidents.len(), MAX_INCIDENTS);
        assert!(findings.notes[0].contains("30 different failures"));
    });
}

#[test]
fn the_last_exception_is_the_workers_and_not_the_launchers() {
    let name = |text: &str| {
        with(&[("log", text)], |findings| findings.last_exception.map(|exception| exception.name))
    };
    let worker = traceback("<module>", "y = d[k]", "KeyError: 'k'");
    let launcher = traceback(
        "<module>",
        "raise ChildFailedError(",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
    );
    assert_eq!(name(&(worker.clone() + &launcher)).as_deref(), Some("KeyError"));
    assert_eq!(name(&(worker.clone() + &steps(1..4))), None);
    assert_eq!(name(&(caught(20) + &steps(1..4) + &worker)).as_deref(), Some("KeyError"));
}

#[test]
fn a_table_that_counts_a_failure_is_a_survived_incident_unless_a_message_shows_it() {
    let table =
        |ooms: u8| format!("| CUDA OOMs: {ooms} |\n| Allocated memory | 900 MB | 900 MB | 900 MB | 0 B |\n");
    assert_eq!(outcomes(&table(0)), []);
    assert_eq!(outcomes(&[0, 1, 2, 2].map(table).concat()), [Outcome::Survived]);
    assert_eq!(only(&[0, 1, 2, 2].map(table).concat(), |it| it.occurrences[0].line.place.line), 5);
    assert_eq!(outcomes(&(table(1) + &crash(20))), [Outcome::Fatal]);
    assert_eq!(with(&[("out", &table(1)), ("err", &crash(20))], |findings| findings.incidents.len()), 1);
}
