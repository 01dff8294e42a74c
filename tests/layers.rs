//! Data flows one way: a module imports only those below it.

use std::fs;
use std::path::Path;

/// The modules of `src`, from the lowest up.
const LAYERS: &str = "error literal shape place size table toml_hint haystack pattern report libraries fact scan text site said parse snapshot settings source config \
                      script input incident setup progress memory tensor sizing facts edit rules diagnose evidence folder render page cli";

/// The modules that the code at `path` names after `crate::`. Tests may use any.
fn imports(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries
            .filter(|path| path.file_stem().unwrap() != "tests")
            .flat_map(|path| imports(&path))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("mod tests {").next().unwrap();
    let named = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    named.map(|name| name.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()).collect()
}

#[test]
fn no_module_imports_a_later_one() {
    let layers: Vec<&str> = LAYERS.split_whitespace().collect();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" || module == "main" || module.starts_with('.') {
            continue;
        }
        let level = layers.iter().position(|layer| *layer == module);
        let level = level.unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
        for import in imports(&path) {
            assert!(!layers[level + 1..].contains(&import.as_str()), "`{module}` imports `{import}`");
        }
    }
}
