//! Replaces a file at a stroke, so that a failed write leaves the old one whole.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::pipe::write_now;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Writes an output, be it a new file, an old one, a pipe or a device.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    survive_size_limit();
    let is_file = path.metadata().map_or_else(|error| error.kind() == ErrorKind::NotFound, |it| it.is_file());
    if !is_file || destination(path)?.is_none() {
        // What is behind a descriptor may be a file that others have written to.
        return write_now(&mut OpenOptions::new().append(true).open(path)?, bytes);
    }
    match Replacement::prepare(path, bytes).and_then(Replacement::commit) {
        // The file's folder is closed to us, or a container has only the file mounted.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
            ) =>
        {
            fs::write(path, bytes)
        }
        outcome => outcome,
    }
}

/// New content that lies beside its file until it is committed.
pub struct Replacement {
    draft: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// A file that exists keeps its permissions and owner, and a link to it stays a link.
    pub fn prepare(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        survive_size_limit();
        let target = destination(path)?.ok_or(ErrorKind::Unsupported)?;
        // Renaming would get round a file's own protection.
        let old = match OpenOptions::new().append(true).open(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let folder = target.parent().unwrap_or(&target);
        // Made by hand, so that a new file gets the usual permissions, and no error names the draft.
        let mut draft = tempfile::Builder::new().prefix(".whyoom-").make_in(folder, create)?;
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, and a group's member may still write it.
                _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(draft.as_file(), None, Some(old.gid())));
            }
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(Self { draft, target })
    }

    pub fn commit(self) -> io::Result<()> {
        Ok(self.draft.persist(self.target).map(drop)?)
    }
}

/// Where `path` and its links lead, whether or not a file is there. `None` for a descriptor, as `/dev/stdout` is.
fn destination(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        if folder == Path::new("/dev/fd") || folder.starts_with("/proc") {
            return Ok(None);
        }
        let Ok(link) = path.read_link() else { break };
        path = folder.join(link);
    }
    Ok(Some(path))
}

/// Makes a write past `ulimit -f` an error to report. By default it ends the process, and leaves the draft behind.
pub fn survive_size_limit() {
    #[cfg(unix)]
    {
        static HANDLED: std::sync::Once = std::sync::Once::new();
        HANDLED.call_once(|| {
            drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default()))
        });
    }
}
