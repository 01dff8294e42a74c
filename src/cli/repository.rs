//! Names files as the repository does, which is how annotations and code scanning find them.
//!
//! A path from a log is only ever looked for inside the repository, and no file is opened.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::place::SEPARATORS;

/// Deeper paths are matched by this many of their last parts.
const MOST_PARTS: usize = 32;

struct Repository {
    root: PathBuf,
    /// The working directory, as parts below the root.
    here: Vec<String>,
}

/// `printed` from the repository's root, if it names a file there.
pub fn relative(printed: &str) -> Option<String> {
    static FOUND: OnceLock<Option<Repository>> = OnceLock::new();
    FOUND.get_or_init(Repository::find).as_ref()?.relative(printed)
}

impl Repository {
    fn find() -> Option<Self> {
        let here = env::current_dir().ok()?;
        let checkout = here.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        let workspace = env::var_os("GITHUB_WORKSPACE").map(PathBuf::from).filter(|path| path.is_absolute());
        // A workspace may hold the checkout in a folder of its own.
        let checkout = checkout.filter(|root| workspace.as_ref().is_none_or(|outer| root.starts_with(outer)));
        let root = checkout.or(workspace).unwrap_or_else(|| here.clone());
        let below = here.strip_prefix(&root).into_iter().flatten();
        Some(Self { here: below.map(|part| part.to_string_lossy().into_owned()).collect(), root })
    }

    fn relative(&self, printed: &str) -> Option<String> {
        if let Ok(inside) = Path::new(printed).strip_prefix(&self.root) {
            return resolve([], &inside.to_string_lossy()).map(|parts| parts.join("/"));
        }
        // The job may have run in a container or on a cluster, with the repository at another path.
        let parts: Vec<&str> = printed.split(SEPARATORS).collect();
        let suffixes =
            (parts.len().saturating_sub(MOST_PARTS)..parts.len()).map(|start| parts[start..].join("/"));
        suffixes.into_iter().find_map(|suffix| {
            let from_here = resolve(self.here.iter().map(String::as_str), &suffix);
            let candidates = from_here.into_iter().chain(resolve([], &suffix)).map(|parts| parts.join("/"));
            candidates.into_iter().find(|path| self.root.join(path).is_file())
        })
    }
}

/// The parts of `path` below `start`, unless it leads out of the root.
fn resolve<'a>(start: impl IntoIterator<Item = &'a str>, path: &'a str) -> Option<Vec<&'a str>> {
    let mut parts: Vec<&str> = start.into_iter().collect();
    for part in path.split(SEPARATORS) {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            drive if drive.ends_with(':') => return None,
            name => parts.push(name),
        }
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn finds_a_file_however_the_job_named_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("checkout");
        fs::create_dir_all(root.join("jobs/models")).unwrap();
        for file in ["checkout/jobs/models/net.py", "checkout/train.py", "outside.py"] {
            fs::write(folder.path().join(file), "").unwrap();
        }
        let repository = Repository { root: root.clone(), here: vec!["jobs".into()] };
        for printed in
            ["models/net.py", "./jobs/models/net.py", "/app/jobs/models/net.py", r"D:\x\models\net.py"]
        {
            assert_eq!(repository.relative(printed).as_deref(), Some("jobs/models/net.py"), "{printed}");
        }
        assert_eq!(repository.relative("../train.py").as_deref(), Some("train.py"));
        assert_eq!(repository.relative(root.join("gone.py").to_str().unwrap()).as_deref(), Some("gone.py"));
        assert_eq!(repository.relative("../../outside.py"), None);
    }
}
