//! A project in a temporary folder, and what the program makes of it.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const CRASH: &str = r#"Traceback (most recent call last):
  File "/home/me/proj/train.py", line 40, in <module>
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 392.00 MiB. GPU 0 has a total capacity of 15.77 GiB of which 120.00 MiB is free. Including non-PyTorch memory, this process has 15.65 GiB memory in use. Of the allocated memory 15.02 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated.
"#;
const ARGPARSE: &str = "import argparse, yaml\np = argparse.ArgumentParser()\np.add_argument('--config')\n\
    p.add_argument('-b', '--batch-size', type=int, default=1)\nargs = p.parse_args()\n\
    cfg = yaml.safe_load(open(args.config))\ntrain_loader = DataLoader(data, batch_size=args.batch_size)\n";
pub const MODEL: &str = r#"{"architectures": ["ToyForCausalLM"], "hidden_size": 640, "num_hidden_layers": 10, "vocab_size": 9000,
    "max_length": 20, "torch_dtype": "bfloat16", "vision_config": {"hidden_size": 96}}"#;

pub struct Folder(pub TempDir);

impl Folder {
    /// It has `crash.log`, and `train.py` unless `files` has another.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let code = format!("{ARGPARSE}{}loss.backward()\n", "\n".repeat(32));
        [("crash.log", CRASH), ("train.py", &code)]
            .iter()
            .chain(files)
            .for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn run(&self, arguments: &str) -> std::process::Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_whyoom"));
        command.args(["--format", "json"]).args(arguments.split(' ')).current_dir(&self.0).output().unwrap()
    }

    pub fn json(&self, arguments: &str) -> Value {
        let output = self.run(arguments);
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    pub fn notes(&self, arguments: &str) -> String {
        self.json(arguments)["notes"].to_string()
    }

    /// `expected` lists `fact=value` or `fact=value@place`, with `-` for a fact that must be unknown.
    #[track_caller]
    pub fn has(&self, arguments: &str, expected: &str) {
        let facts = self.json(&format!("rules facts {arguments}"));
        let actual = expected.split(", ").map(|item| {
            let name = item.split('=').next().unwrap();
            let text = |fact: &Value, field: &str| fact[field].as_str().unwrap().to_owned();
            match facts.as_array().unwrap().iter().find(|fact| fact["name"] == name) {
                Some(fact) if item.contains('@') => {
                    format!("{name}={}@{}", text(fact, "value"), text(fact, "place"))
                }
                Some(fact) => format!("{name}={}", text(fact, "value")),
                None => format!("{name}=-"),
            }
        });
        assert_eq!(actual.collect::<Vec<_>>().join(", "), expected, "{arguments}");
    }
}

pub const PROJECT: &str = "crash.log --source .";
