//! Turns the TOML files under `rules/` into JSON for the binary to embed.
//!
//! Reading them as TOML at every start would take longer than the rest of a diagnosis.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::Table;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=rules");
    let rules = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("rules");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    for path in toml_files(&rules.join("tables"))? {
        fs::write(out.join(format!("{}.json", stem(&path))), serde_json::to_string(&read(&path)?)?)?;
    }

    let remedies = toml_files(&rules.join("remedies"))?;
    let remedies: Table =
        remedies.iter().map(|path| Ok((stem(path), read(path)?.into()))).collect::<Result<_>>()?;
    fs::write(out.join("remedies.json"), serde_json::to_string(&remedies)?)?;

    let languages: Vec<_> =
        toml_files(&rules.join("words"))?.iter().map(|path| read(path)).collect::<Result<_>>()?;
    fs::write(out.join("words.json"), serde_json::to_string(&languages)?)?;
    // Named in code, so that the stemmers of other languages are not linked.
    let mut stemmers = String::from("[\n");
    for language in &languages {
        match language.get("stemmer").and_then(toml::Value::as_str) {
            Some(name) => writeln!(stemmers, "Some(Stemmer::create(Algorithm::{name})),")?,
            None => writeln!(stemmers, "None,")?,
        }
    }
    fs::write(out.join("stemmers.rs"), stemmers + "]")?;

    // Only the command line prints a rule's file and runs its examples; the page is smaller without them.
    let is_cli = env::var_os("CARGO_FEATURE_CLI").is_some();
    let mut index = String::from("&[\n");
    for path in toml_files(&rules)? {
        let is_detail =
            |key: &str| matches!(key, "explain" | "keywords" | "fix" | "wont_help" | "ask" | "example");
        let entries = read(&path)?.into_iter().filter(|(key, _)| is_cli || key != "example");
        let (details, rule): (Table, Table) = entries.partition(|(key, _)| is_detail(key));
        let name = format!("rules/{}.toml", stem(&path));
        let source = if is_cli { fs::read_to_string(&path)? } else { String::new() };
        let entry = [name, source, serde_json::to_string(&rule)?, serde_json::to_string(&details)?];
        writeln!(index, "{entry:?},")?;
    }
    fs::write(out.join("builtin_rules.rs"), index + "]")?;
    Ok(())
}

fn toml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    Ok(paths)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn read(path: &Path) -> Result<Table> {
    Ok(fs::read_to_string(path)?.parse().map_err(|error| format!("{}: {error}", path.display()))?)
}
