//! The arguments, as typed. Their comments are the text of `--help` and of the man page.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, ValueHint};

use crate::render::Format;

const EXAMPLES: &str = "\
Examples:
  whyoom crash.log
  whyoom job.out job.err --source .
  whyoom crash.log --source . --fix
  whyoom crash.log --fact batch=8
  python train.py 2>&1 | whyoom --tee

Exit status:
  0  no memory failure, or only ones that the job survived
  1  a memory failure ended the job, or may have
  2  whyoom could not do its job";

/// Reads a PyTorch out-of-memory crash and says why it happened and what to change
#[derive(Debug, Parser)]
#[command(name = "whyoom", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(disable_help_subcommand = true, args_override_self = true)]
#[command(override_usage = "whyoom [OPTIONS] [FILE]...\n       whyoom [OPTIONS] <COMMAND>")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub logs: LogArgs,
    #[command(flatten)]
    pub common: CommonArgs,
}

impl Cli {
    /// Parses `words`, the program's name first.
    pub fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let mut cli = Self::try_parse_from(words)?;
        // Of an option that is repeated on both sides of a command's name, clap keeps only the later values.
        if let Some(earlier) = cli.command.as_ref().and_then(|_| options_before_command(words)) {
            let later = &mut cli.common;
            prepend(&mut later.source, earlier.source);
            prepend(&mut later.good, earlier.good);
            prepend(&mut later.fact, earlier.fact);
            prepend(&mut later.rules, earlier.rules);
            prepend(&mut later.output, earlier.output);
            prepend(&mut later.fail_on, earlier.fail_on);
            prepend(&mut later.ignore, earlier.ignore);
        }
        Ok(cli)
    }
}

fn options_before_command(words: &[OsString]) -> Option<CommonArgs> {
    let definition = Cli::command();
    let mut names = (1..words.len()).filter(|at| definition.find_subcommand(&words[*at]).is_some());
    // Where the name is an option's value, the words before it do not parse.
    names.find_map(|at| Cli::try_parse_from(&words[..at]).ok()).map(|cli| cli.common)
}

fn prepend<T: PartialEq>(later: &mut Vec<T>, earlier: Vec<T>) {
    if *later != earlier {
        later.splice(..0, earlier);
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a job, pass its output through, and explain it if it runs out of memory
    Run(RunArgs),
    /// Diagnose many jobs, and group them by failure
    Triage(TriageArgs),
    /// Look for memory faults in code, or see whether a job will fit, before any crash
    Check {
        /// Python files, notebooks, folders, or a job's configurations and launch script
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// List, explain and test the rules
    Rules {
        #[command(subcommand)]
        command: RulesCommand,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the man page, in roff
    Man,
}

/// The arguments of the main command.
#[derive(Debug, Args)]
pub struct LogArgs {
    /// One job's logs, configurations and launch script, or its run's folder. With none, or `-`, standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Pass the input through as it arrives; the report goes to standard error
    #[arg(long)]
    pub tee: bool,
}

/// The arguments of `whyoom run`.
#[derive(Debug, Args)]
pub struct RunArgs {
    /// Measure who holds the memory, inside the job's Python processes
    #[arg(long)]
    pub probe: bool,
    /// The job's program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// The arguments of `whyoom triage`.
#[derive(Debug, Args)]
pub struct TriageArgs {
    /// Logs, folders, zip archives and JUnit XML reports
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// An earlier JSON result, against which failures are new, known or gone
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Files are one job if this matches the same text in their paths; with groups, if those do
    #[arg(long, value_name = "REGEX")]
    pub job_pattern: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum RulesCommand {
    /// For the script that fits the weights. It may change.
    #[command(hide = true)]
    Clauses,
    /// List the causes
    List,
    /// Explain one cause; with --verbose, print its rule file
    Show {
        /// The cause's id
        id: String,
    },
    /// List the facts that rules and --fact may name or, given logs or --source, their values
    Facts {
        /// One job's logs
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Run the examples in a folder's rules; with no folder, those of all rules
    Test {
        /// A folder of rule files, or one file
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

/// The options that commands share. They may stand before or after the command's name.
#[derive(Debug, Default, Args)]
pub struct CommonArgs {
    /// The job's code, configuration or launch script: a file, a notebook or a folder; repeatable
    #[arg(long, global = true, value_name = "PATH", help_heading = "Evidence")]
    pub source: Vec<PathBuf>,
    /// A run that worked, to compare with: its log, configuration, script or folder; repeatable
    #[arg(long, global = true, value_name = "PATH", help_heading = "Evidence")]
    pub good: Vec<PathBuf>,
    /// What the log lacks, such as batch=8; `whyoom rules facts` lists the names; repeatable
    #[arg(long, global = true, value_name = "NAME=VALUE", help_heading = "Evidence")]
    pub fact: Vec<FactArg>,
    /// Add the rules in a folder, or replace built-in ones by id; repeatable
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Evidence")]
    pub rules: Vec<PathBuf>,

    /// text, json, markdown, github, sarif or junit [default: text]
    #[arg(long, global = true, hide_possible_values = true, help_heading = "Report")]
    pub format: Option<Format>,
    /// Also write this format to a file; repeatable
    #[arg(long, global = true, value_name = "FORMAT=PATH", help_heading = "Report")]
    pub output: Vec<OutputArg>,
    /// When to colour text: auto, always or never [default: auto]
    #[arg(long, global = true, hide_possible_values = true, value_name = "WHEN", help_heading = "Report")]
    pub color: Option<ColorChoice>,
    /// Show everything, not only what fits a screen
    #[arg(short, long, global = true, help_heading = "Report")]
    pub verbose: bool,
    /// Mask home folders, host names and addresses, for posting in public
    #[arg(long, global = true, help_heading = "Report")]
    pub anonymize: bool,

    /// Print the first fix that has edits as a patch for `git apply`, in place of the report
    #[arg(long, global = true, conflicts_with_all = ["format", "anonymize"], help_heading = "Fixing")]
    pub diff: bool,
    /// Make the edits of that fix in the files, if its cause has medium confidence or more
    #[arg(long, global = true, help_heading = "Fixing")]
    pub fix: bool,

    /// What gives exit status 1: fatal, any, never, new, a verdict or a cause id
    #[arg(long, global = true, value_name = "LIST", value_delimiter = ',', help_heading = "Pipelines")]
    pub fail_on: Vec<String>,
    /// Cause ids and fingerprints that never give exit status 1; such risks are not shown
    #[arg(long, global = true, value_name = "LIST", value_delimiter = ',', help_heading = "Pipelines")]
    pub ignore: Vec<String>,
    /// Read this file in place of the nearest whyoom.toml or pyproject.toml
    #[arg(long, global = true, value_name = "FILE", help_heading = "Pipelines")]
    pub config: Option<PathBuf>,
    /// Read no configuration file
    #[arg(long, global = true, conflicts_with = "config", help_heading = "Pipelines")]
    pub no_config: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColorChoice {
    #[default]
    Auto,
    Always,
    Never,
}

/// A `--fact`. The library checks its name and value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FactArg {
    pub name: String,
    pub value: String,
}

impl FromStr for FactArg {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = halves(text).ok_or("expected NAME=VALUE, such as batch=8")?;
        Ok(Self { name: name.to_owned(), value: value.to_owned() })
    }
}

/// An `--output`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutputArg {
    pub format: Format,
    pub path: PathBuf,
}

impl FromStr for OutputArg {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, path) = halves(text).ok_or("expected FORMAT=PATH, such as json=report.json")?;
        let format = <Format as ValueEnum>::from_str(name, false).map_err(|_| {
            let known = Format::value_variants().iter().filter_map(ValueEnum::to_possible_value);
            let known: Vec<String> = known.map(|value| value.get_name().to_owned()).collect();
            format!("`{name}` is not a format; the formats are {}", known.join(", "))
        })?;
        if path == "-" {
            return Err(format!("--output writes a file; for standard output use --format {name}"));
        }
        Ok(Self { format, path: path.into() })
    }
}

fn halves(text: &str) -> Option<(&str, &str)> {
    let (left, right) = text.split_once('=')?;
    Some((left.trim(), right.trim())).filter(|(left, right)| !left.is_empty() && !right.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn options_count_on_both_sides_of_a_command() {
        let line = "whyoom --rules check --ignore a check x.py --ignore b,c";
        let cli = Cli::from_words(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).unwrap();
        assert_eq!(cli.common.ignore, ["a", "b", "c"]);
        assert_eq!(cli.common.rules, [PathBuf::from("check")]);
    }

    #[test]
    fn only_the_first_equals_sign_divides() {
        assert_eq!(
            "json=lr=3/a.json".parse(),
            Ok(OutputArg { format: Format::Json, path: "lr=3/a.json".into() })
        );
        assert_eq!("batch = 8".parse(), Ok(FactArg { name: "batch".into(), value: "8".into() }));
        assert!("batch=".parse::<FactArg>().is_err());
    }
}
