//! Tells from a file's path which job it belongs to.

use std::borrow::Cow;

use crate::literal;

const COMPRESSED: &[&str] = &["gz", "zst", "zstd"];
const LOG_EXTENSIONS: &[&str] = &["log", "txt", "out", "err", "stdout", "stderr", "jsonl", "workerlog"];
const STREAM_WORDS: &[&str] = &["stdout", "stderr", "out", "err"];
/// Longest first, since each is tried as the end of a name.
const RANK_WORDS: &[&str] = &["global_rank", "local_rank", "rank"];
const SEPARATORS: [char; 4] = ['.', '_', '-', ' '];

/// A file's job, and its place among that job's files.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub job: String,
    pub age: Age,
}

/// Sorts the parts of a rotated log from the oldest to the current one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    /// `.1` is newer than `.2`.
    Numbered(std::cmp::Reverse<u64>),
    /// Dates sort by name.
    Dated,
    Current,
}

/// `path` has `/` between its parts.
pub fn membership(path: &str) -> Membership {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let name = without_extension(name, COMPRESSED).unwrap_or(name);
    let (name, age) = without_rotation(name);
    let stem = stem(name);

    let mut parts: Vec<&str> = folder.split('/').collect();
    // torchrun writes RUN/attempt_N/LOCAL_RANK/stderr.log.
    if let Some(index) = parts.iter().rposition(|part| part.strip_prefix("attempt_").is_some_and(is_number))
        && parts.get(index + 1).is_some_and(|rank| is_number(rank))
    {
        parts.truncate(index);
    }
    parts.push(&stem);
    let parts = parts.iter().map(|part| without_rank(part)).filter(|part| !part.is_empty());
    let job = parts.collect::<Vec<_>>().join("/");
    let root = if path.starts_with('/') { "/" } else { "" };
    Membership { job: if job.is_empty() { ".".to_owned() } else { format!("{root}{job}") }, age }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

pub fn has_extension(name: &str, extensions: &[&str]) -> bool {
    without_extension(name, extensions).is_some()
}

fn without_extension<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    name.rsplit_once('.').filter(|(_, extension)| is_one_of(extension, extensions)).map(|(rest, _)| rest)
}

/// Takes `.1`, `-20260304` or `.2026-03-04_10` off `train.log`.
fn without_rotation(name: &str) -> (&str, Age) {
    let base = name.trim_end_matches(|c: char| c.is_ascii_digit() || SEPARATORS.contains(&c));
    let suffix = name[base.len()..].strip_prefix(['.', '-']).unwrap_or_default();
    let is_log = is_one_of(base.rsplit('.').next().unwrap_or(base), LOG_EXTENSIONS);
    // `log-1` and `log-2` are more likely two jobs than one.
    let is_counted = name[base.len()..].starts_with('.');
    let is_date = suffix.len() >= 8 && suffix.starts_with("20");
    match suffix.parse() {
        _ if is_log && is_date => (base, Age::Dated),
        // A longer number is a job's or a process's id.
        Ok(number) if is_log && is_counted && suffix.len() <= 3 => {
            (base, Age::Numbered(std::cmp::Reverse(number)))
        }
        _ => (name, Age::Current),
    }
}

/// What is left of a file's name without its kind and its stream. Empty if that is all it says.
fn stem(name: &str) -> String {
    // PBS and Grid Engine write NAME.o1234 and NAME.e1234, with .TASK or -TASK in an array.
    for marker in [".o", ".e"] {
        if literal::contains(name, marker)
            && let Some((rest, id)) = name.rsplit_once(marker)
            && id.split(['.', '-']).all(is_number)
        {
            return format!("{rest}.{id}");
        }
    }
    let mut stem = name;
    while let Some(rest) = without_extension(stem, LOG_EXTENSIONS) {
        stem = rest;
    }
    if is_one_of(stem, LOG_EXTENSIONS) {
        return String::new();
    }
    let words = stem.split_inclusive(SEPARATORS);
    let kept: String =
        words.filter(|word| !is_one_of(word.trim_end_matches(SEPARATORS), STREAM_WORDS)).collect();
    if kept.len() == stem.len() { kept } else { kept.trim_matches(SEPARATORS).to_owned() }
}

/// Takes `rank3`, `rank_3` or `local_rank-3` out of a name.
fn without_rank(name: &str) -> Cow<'_, str> {
    if !name.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"rank")) {
        return name.into();
    }
    let lower = name.to_ascii_lowercase();
    for (at, word) in lower.match_indices("rank") {
        let end = at + word.len();
        let start = RANK_WORDS.iter().find_map(|word| lower[..end].strip_suffix(word)).map_or(at, str::len);
        let before = name[..start].trim_end_matches(SEPARATORS);
        let number = name[end..].strip_prefix(SEPARATORS).unwrap_or(&name[end..]);
        let after = number.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_word = start == 0 || before.len() < start;
        // A sweep over `lora_rank_8` and `lora_rank_16` is two jobs.
        if is_word && after.len() < number.len() && !lower[..before.len()].ends_with("lora") {
            return format!("{before}{after}").trim_matches(SEPARATORS).to_owned().into();
        }
    }
    name.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_one_job_get_one_name() {
        let jobs: &[(&str, &[&str])] = &[
            ("logs/slurm-81", &["logs/slurm-81.out", "logs/slurm-81.err", "logs/slurm-81.err.gz"]),
            ("/var/train", &["/var/train.log", "/var/train.log.1", "/var/train.log.2.zst"]),
            (
                "train",
                &["train.log-20260304.gz", "train.log.2026-03-04_10", "train.stderr.txt", "train_out.LOG"],
            ),
            (
                "a/train",
                &["a/train_rank0.log", "a/train.rank-12.err", "a/rank_3.train.log", "a/train_local_rank1"],
            ),
            ("a", &["a/rank0.log", "a/rank1/stderr", "a/stdout.txt", "a/log.txt", "a/workerlog.3"]),
            ("runs/x1", &["runs/x1/attempt_0/0/stdout.log", "runs/x1/attempt_1/7/stderr.log"]),
            ("sweep.4417.2", &["sweep.o4417.2", "sweep.e4417.2"]),
            ("81", &["out_81.txt", "err_81.txt"]),
            (".", &["stdout.log", "rank2.err"]),
            ("../é", &["../é.out", "../é-rank1.err"]),
        ];
        for (job, paths) in jobs {
            for path in *paths {
                assert_eq!(membership(path).job, *job, "{path}");
            }
        }
    }

    #[test]
    fn different_jobs_stay_apart() {
        let pairs = [
            ("slurm-81_1.out", "slurm-81_2.out"),
            ("job-1.log", "job-2.log"),
            ("a/train.log", "b/train.log"),
            ("train.out.4417", "train.out.4418"),
            ("lora_rank8.log", "lora_rank16.log"),
            ("pagerank1.log", "pagerank2.log"),
            ("log-1", "log-2"),
            ("attempt_1/a.log", "attempt_1/b.log"),
            ("2026-03-04.log", "2026-03-05.log"),
        ];
        for (one, other) in pairs {
            assert_ne!(membership(one).job, membership(other).job, "{one}");
        }
    }

    #[test]
    fn rotated_parts_sort_from_the_oldest() {
        let mut paths = ["a.log", "a.log.1", "a.log.10.gz", "a.log.2.gz"];
        paths.sort_by_key(|path| membership(path).age);
        assert_eq!(paths, ["a.log.10.gz", "a.log.2.gz", "a.log.1", "a.log"]);
    }
}
