//! Masks who and where: home folders, user names, host names and addresses.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use crate::place::SEPARATORS;
use serde_json::Value;

/// The names that one report gives away, so that each is masked wherever else it stands.
#[derive(Default)]
pub struct Identities {
    users: HashSet<String>,
    /// With a number each, so that machines can still be told apart.
    hosts: HashMap<String, usize>,
}

impl Identities {
    pub fn learn(&mut self, tree: &Value) {
        self.visit("", tree);
    }

    fn visit(&mut self, name: &str, tree: &Value) {
        match tree {
            Value::String(host) if name == "host" => self.add_host(host),
            Value::String(text) => {
                for (before, word, _) in words(text) {
                    if is_home(before) {
                        self.users.insert(word.to_owned());
                    } else if is_host_field(before) {
                        self.add_host(word);
                    }
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.visit(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| self.visit(name, field)),
            _ => {}
        }
    }

    fn add_host(&mut self, host: &str) {
        let number = self.hosts.len() + 1;
        self.hosts.entry(machine(host).to_owned()).or_insert(number);
    }

    pub fn mask(&self, text: &str) -> String {
        let (mut masked, mut copied) = (String::new(), 0);
        for (before, word, after) in words(text) {
            if let Some(stand_in) = self.stand_in(before, word, after) {
                masked += &before[copied..];
                masked += &stand_in;
                copied = before.len() + word.len();
            }
        }
        masked + &text[copied..]
    }

    fn stand_in(&self, before: &str, word: &str, after: &str) -> Option<String> {
        let is_login = after.strip_prefix('@').is_some_and(|host| host.starts_with(char::is_alphanumeric));
        let is_after_login =
            before.strip_suffix('@').is_some_and(|user| user.ends_with(char::is_alphanumeric));
        if is_login || (before.ends_with(SEPARATORS) && self.users.contains(word)) {
            Some("USER".to_owned())
        } else if let Some(number) = self.hosts.get(machine(word)) {
            Some(format!("host-{number}"))
        } else {
            let is_address =
                word.parse::<Ipv4Addr>().is_ok_and(|ip| !ip.is_loopback() && !ip.is_unspecified());
            (is_address || is_after_login).then(|| "HOST".to_owned())
        }
    }
}

/// Each name in `text`, with all that stands before and after it.
fn words(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(char::is_alphanumeric)?;
        let is_break = |c: char| !c.is_alphanumeric() && !"._-".contains(c);
        at = text[start..].find(is_break).map_or(text.len(), |length| start + length);
        if is_home(&text[..start]) {
            at += rest_of_name(&text[at..]);
        }
        let end = start + text[start..at].trim_end_matches('.').len();
        Some((&text[..start], &text[start..end], &text[end..]))
    })
}

/// On Windows a home folder may be named `Ada Lovelace`: the length of what follows its first word.
fn rest_of_name(after: &str) -> usize {
    let end = after.char_indices().take(40).find(|(_, c)| !c.is_alphabetic() && !" .'-".contains(*c));
    end.filter(|(at, c)| "/\\".contains(*c) && !after[..*at].ends_with([' ', '.'])).map_or(0, |(at, _)| at)
}

/// Whether the text ends with a folder that holds people's homes.
fn is_home(before: &str) -> bool {
    let Some(path) = before.strip_suffix(SEPARATORS) else { return false };
    let path = path.strip_suffix('\\').unwrap_or(path);
    let folder = path.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    let name = path[folder.len()..].trim_end_matches(|c: char| c.is_ascii_digit());
    folder.ends_with(SEPARATORS)
        && ["home", "homes", "users", "u"].iter().any(|home| name.eq_ignore_ascii_case(home))
}

fn is_host_field(before: &str) -> bool {
    let name =
        before.trim_end_matches([' ', '\'', '"']).strip_suffix([':', '=']).unwrap_or_default().trim_end();
    name.ends_with("host") && !name.ends_with("localhost") || name.ends_with("hostname")
}

/// A host's name without its domain.
fn machine(host: &str) -> &str {
    if host.parse::<Ipv4Addr>().is_ok() { host } else { host.split('.').next().unwrap_or(host) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(host: &str, text: &str) -> String {
        let mut identities = Identities::default();
        identities.learn(&json!({ "host": host, "text": text }));
        identities.mask(text)
    }

    #[test]
    fn masks_a_user_in_every_path() {
        assert_eq!(
            masked("n", "/home/ada/x.py reads /scratch/ada/y"),
            "/home/USER/x.py reads /scratch/USER/y"
        );
        assert_eq!(masked("n", r"C:\Users\Ada Lovelace\x.py"), r"C:\Users\USER\x.py");
        assert_eq!(masked("n", "in /Users/ada and /tmp/x"), "in /Users/USER and /tmp/x");
    }

    #[test]
    fn masks_hosts_and_addresses() {
        assert_eq!(masked("gpu07", "gpu07.lab.example:29500 lost 10.1.2.3."), "host-1:29500 lost HOST.");
        assert_eq!(masked("gpu07", "ada@login2:~$ (host: gpu08)"), "USER@HOST:~$ (host: host-2)");
    }

    #[test]
    fn leaves_the_rest() {
        let text = "torch 2.1.0 on 127.0.0.1, localhost:8000, q @ k, @torch.no_grad(), gpu070";
        assert_eq!(masked("gpu07", text), text);
    }
}
