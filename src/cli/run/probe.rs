//! Gets the probe into every Python process of a job, with nothing installed.

use std::ffi::OsString;
use std::{env, fs, io};

use tempfile::TempDir;

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../python/whyoom/_probe/", $name)))),*]
    };
}

const PACKAGE: [(&str, &str); 12] = sources![
    "__init__.py",
    "census.py",
    "context.py",
    "graphs.py",
    "history.py",
    "ledger.py",
    "models.py",
    "paths.py",
    "peek.py",
    "probe.py",
    "stack.py",
    "storage.py"
];
/// Python imports a module of this name as it starts.
const STARTER: [(&str, &str); 1] = sources!["sitecustomize.py"];

/// A private folder that holds the probe until it is dropped.
pub struct Probe {
    _folder: TempDir,
    pub python_path: OsString,
}

impl Probe {
    pub fn unpack() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("whyoom-probe-").tempdir()?;
        let root = std::path::absolute(folder.path())?;
        let package = root.join("_whyoom_probe");
        fs::create_dir(&package)?;
        PACKAGE.iter().try_for_each(|(name, text)| fs::write(package.join(name), text))?;
        STARTER.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))?;
        // An empty entry would stand for the working directory.
        let inherited = env::var_os("PYTHONPATH").filter(|paths| !paths.is_empty());
        let paths = [root].into_iter().chain(inherited.iter().flat_map(env::split_paths));
        Ok(Self { python_path: env::join_paths(paths).map_err(io::Error::other)?, _folder: folder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_package_is_carried() {
        let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python/whyoom/_probe")).unwrap();
        for name in folder.map(|file| file.unwrap().file_name().into_string().unwrap()) {
            let is_carried = PACKAGE.iter().chain(&STARTER).any(|(carried, _)| *carried == name);
            assert!(is_carried || !name.ends_with(".py"), "add {name} to PACKAGE");
        }
    }
}
