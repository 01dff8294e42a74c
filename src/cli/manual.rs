//! Shell completions and the man page, both made from the argument definitions.

use std::io;
use std::process::ExitCode;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::args::Cli;
use super::error::CliError;
use super::output::{self, Stream};

pub fn completions(shell: Shell) -> Result<ExitCode, CliError> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "whyoom", &mut script);
    print(&script)
}

/// One page for all commands, since only one is printed.
pub fn man_page() -> Result<ExitCode, CliError> {
    let mut page = Vec::new();
    write_man_page(&mut page).expect("writing to memory does not fail");
    print(&page)
}

fn write_man_page(page: &mut Vec<u8>) -> io::Result<()> {
    let definition = Cli::command();
    let man = Man::new(definition.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    man.render_options_section(page)?;
    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    describe_commands(&mut roff, "whyoom", &definition);
    let epilogue = definition.get_after_help().map(ToString::to_string).unwrap_or_default();
    for (title, body) in epilogue.split("\n\n").filter_map(|section| section.split_once(":\n")) {
        roff.control("SH", [&*title.to_uppercase()]);
        verbatim(&mut roff, &textwrap::dedent(body));
    }
    roff.to_writer(page)
}

fn describe_commands(roff: &mut Roff, parent: &str, definition: &Command) {
    for command in definition.get_subcommands() {
        let name = format!("{parent} {}", command.get_name());
        let alone = command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
        roff.control("SS", [&*name]);
        verbatim(roff, &alone.term_width(72).render_help().to_string());
        describe_commands(roff, &name, command);
    }
}

fn verbatim(roff: &mut Roff, text: &str) {
    roff.control("nf", []).text([roman(text.trim_end())]).control("fi", []);
}

fn print(bytes: &[u8]) -> Result<ExitCode, CliError> {
    output::print(Stream::Stdout, bytes)?;
    Ok(ExitCode::SUCCESS)
}
