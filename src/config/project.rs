//! The configurations and scripts in a folder, of which a run uses few.

use rustc_hash::FxHashMap;

use super::File;
use crate::place::file_name;

#[derive(Debug, Default)]
pub struct Project {
    pub files: Vec<File>,
    by_name: FxHashMap<String, Vec<usize>>,
}

impl Project {
    pub fn called(&self, name: &str) -> impl Iterator<Item = &File> {
        self.by_name.get(name).into_iter().flatten().map(|&index| &self.files[index])
    }
}

impl FromIterator<File> for Project {
    fn from_iter<I: IntoIterator<Item = File>>(files: I) -> Self {
        let mut project = Self { files: files.into_iter().collect(), ..Self::default() };
        for (index, file) in project.files.iter().enumerate() {
            project.by_name.entry(file_name(&file.path).to_owned()).or_default().push(index);
        }
        project
    }
}
