//! Printed models, parameter counts and tensor shapes.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{char, one_of, satisfy, space0, u64 as whole};
use nom::combinator::{not, opt};
use nom::number::complete::double;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use crate::parse::words::{contains_any, count, integers, words};
use crate::text::Line;

/// One line of `print(model)`.
#[derive(Debug, Clone)]
pub struct Module<'a> {
    /// Its attribute name or index; empty for a whole model.
    pub name: &'a str,
    pub class: &'a str,
    pub arguments: &'a str,
    /// The name of the module that holds it.
    pub parent: &'a str,
    /// Its own multiplier, as in `32 x DecoderLayer(`.
    pub repeated: u64,
    /// How many there are, given the multipliers of those that hold it.
    pub copies: u64,
    pub line: &'a Line,
}

impl Module<'_> {
    /// Whether it lies on the way around a residual block.
    pub fn is_shortcut(&self) -> bool {
        matches!(self.parent, "downsample" | "shortcut")
    }

    /// The numbers of `name=3` or `name=(3, 3)`.
    pub fn argument(&self, name: &str) -> Vec<u64> {
        let found = words(self.arguments).find(|word| word.text == name && word.after.starts_with('='));
        found.map(|word| leading_numbers(&word.after[1..], 1)).unwrap_or_default()
    }

    /// The leading unnamed numbers, such as a convolution's channels.
    pub fn positional(&self) -> Vec<u64> {
        leading_numbers(self.arguments, 2)
    }

    /// The shape of its weight.
    pub fn weight(&self) -> Option<Vec<u64>> {
        if let ([inputs], [outputs]) = (&self.argument("in_features")[..], &self.argument("out_features")[..])
        {
            return Some(vec![*outputs, *inputs]);
        }
        match self.positional()[..] {
            [rows, columns] if self.class.contains("Embedding") => Some(vec![rows, columns]),
            [inputs, outputs] if self.class.starts_with("Conv") => {
                let groups = self.argument("groups").first().copied().unwrap_or(1);
                Some([vec![outputs, inputs.checked_div(groups)?], self.argument("kernel_size")].concat())
            }
            _ => None,
        }
    }
}

fn leading_numbers(text: &str, most: usize) -> Vec<u64> {
    match text.strip_prefix('(') {
        Some(tuple) => integers(tuple.split(')').next().unwrap_or_default()),
        None => text.split([',', ')']).take(most).map_while(|part| part.trim().parse().ok()).collect(),
    }
}

/// Collects the modules of printed models, line by line.
#[derive(Default)]
pub struct Reader<'a> {
    pub modules: Vec<Module<'a>>,
    /// The names and copies of the modules that are open.
    open: Vec<(&'a str, u64)>,
}

impl<'a> Reader<'a> {
    /// Takes the line if it is a part of a printed model.
    pub fn read(&mut self, line: &'a Line, next: Option<&Line>) -> bool {
        let text = line.text.trim();
        if text == ")" {
            return self.open.pop().is_some();
        }
        let (name, repeated, class, arguments) = if let Ok((rest, (name, repeated, class))) = member(text) {
            (name, repeated.unwrap_or(1), class, rest)
        } else if let Some(class) = text.strip_suffix('(')
            && next.is_some_and(|next| member(next.text.trim()).is_ok())
        {
            self.open.clear();
            ("", 1, class.rsplit([' ', ':']).next().unwrap_or(class), "")
        } else {
            return false;
        };
        let (parent, outer) = self.open.last().copied().unwrap_or(("", 1));
        let copies = outer.saturating_mul(repeated);
        if arguments.is_empty() {
            self.open.push((name, copies));
        }
        self.modules.push(Module { name, class, arguments, parent, repeated, copies, line });
        true
    }
}

/// `(fc): Linear(` or `(0-31): 32 x DecoderLayer(`.
fn member(input: &str) -> IResult<&str, (&str, Option<u64>, &str)> {
    let name = || take_while1(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
    (
        delimited(char('('), name(), tag("): ")),
        opt(terminated(whole, tag(" x "))),
        terminated(name(), char('(')),
    )
        .parse(input)
}

/// What a line says about how many parameters there are.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Parameters {
    pub all: Option<f64>,
    pub trainable: Option<f64>,
}

pub fn parameters(line: &str) -> Option<Parameters> {
    if line.len() > 300 || !(line.contains("aram") || line.contains("PARAM")) {
        return None;
    }
    let lower = line.to_ascii_lowercase();
    let mut found = Parameters::default();
    let names = |word: &str| ["params", "parameters", "param_count"].iter().any(|name| word.ends_with(name));
    for word in words(&lower).filter(|word| names(word.text)) {
        let field = word.before.rsplit(['|', ';', '(']).next().and_then(|field| field.rsplit(", ").next())?;
        let label = format!("{}{}", field.rsplit(": ").next()?, word.text);
        let Some(amount) = amount_behind(word.after).or_else(|| amount_in_front(field)) else { continue };
        let others = [
            "non-",
            "non_",
            "frozen",
            "expert",
            "embedding",
            "decay",
            "hyper",
            "persistent",
            "largest",
            "active",
        ];
        if amount < 1000.0 || contains_any(&label, &others) {
            continue;
        }
        match contains_any(&label, &["trainable", "learnable", "tunable", "tuning", "optimizing"]) {
            true => found.trainable = Some(amount),
            false => found.all = Some(amount),
        }
    }
    (found != Parameters::default()).then_some(found)
}

/// `: 8.154 M`, `= 81,912,576` or `(M): 25.6`.
fn amount_behind(after: &str) -> Option<f64> {
    let (rest, multiple) = opt(delimited((space0, char('(')), multiple, char(')'))).parse(after).ok()?;
    let rest = rest
        .split_once(':')
        .filter(|(name, _)| name.starts_with(" in ") || name.starts_with(" of "))
        .map_or(rest, |(_, rest)| rest);
    let (_, amount) = amount(rest.trim_start_matches([' ', ':', '=', '"', '\'', '\t'])).ok()?;
    Some(amount * multiple.unwrap_or(1.0))
}

/// `1.5 M  Total params` or `7.2B parameters`.
fn amount_in_front(field: &str) -> Option<f64> {
    let end = field.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = field[..end].trim_end_matches(|c: char| c.is_ascii_digit() || ".,".contains(c)).len();
    let (rest, amount) = amount(&field[start..]).ok()?;
    let describes = |word| matches!(word, "total" | "trainable" | "non-trainable" | "learnable" | "model");
    (rest.starts_with(' ') && rest.split_whitespace().all(describes)).then_some(amount)
}

fn amount(input: &str) -> IResult<&str, f64> {
    let (after_count, grouped) = count(input)?;
    let (rest, number) = match double(input)? {
        (rest, _) if rest.len() > after_count.len() => (after_count, grouped as f64),
        plain => plain,
    };
    let (rest, multiple) = opt(preceded(space0, multiple)).parse(rest)?;
    Ok((rest, number * multiple.unwrap_or(1.0)))
}

fn multiple(input: &str) -> IResult<&str, f64> {
    let letter = terminated(one_of("kmb"), not(satisfy(|c| c.is_ascii_alphabetic())));
    let letter = letter.map(|letter| match letter {
        'k' => 1e3,
        'm' => 1e6,
        _ => 1e9,
    });
    alt((tag("million").map(|_| 1e6), tag("billion").map(|_| 1e9), letter)).parse(input)
}

/// Each `torch.Size([...])` on a line.
pub fn shapes(line: &str) -> impl Iterator<Item = Vec<u64>> {
    line.split("torch.Size([").skip(1).filter_map(|rest| Some(integers(rest.split_once(']')?.0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Document;

    #[test]
    fn reads_nested_and_repeated_modules() {
        let text = "Net(\n  (tokens): Embedding(500, 64, padding_idx=0)\n  (blocks): ModuleList(\n    \
                    (0-5): 6 x Block(\n      (up): Linear(in_features=64, out_features=256, bias=False)\n    )\n  )\n  \
                    (mix): Conv2d(8, 16, kernel_size=(3, 3), stride=(1, 1), groups=2)\n)";
        let lines = Document::plain("log", text).lines;
        let mut reader = Reader::default();
        assert!((0..lines.len()).all(|at| reader.read(&lines[at], lines.get(at + 1))));
        let weights: Vec<_> =
            reader.modules.iter().filter_map(|m| Some((m.name, m.copies, m.weight()?))).collect();
        assert_eq!(
            weights,
            [("tokens", 1, vec![500, 64]), ("up", 6, vec![256, 64]), ("mix", 1, vec![16, 4, 3, 3])]
        );
    }

    #[test]
    fn reads_parameter_counts() {
        for (line, all, trainable) in [
            ("Total number of parameters : 8.5 M", Some(8.5e6), None),
            ("  Number of trainable parameters = 81,912,576", None, Some(81_912_576.0)),
            (
                "trainable params: 4,194,304 || all params: 6,742,609,920 || trainable%: 0.06",
                Some(6_742_609_920.0),
                Some(4_194_304.0),
            ),
            ("1.5 M     Total params", Some(1.5e6), None),
            ("Model summary: 195 layers, 3259039 parameters, 0 gradients", Some(3_259_039.0), None),
            ("number of params (M): 25.5", Some(25.5e6), None),
            ("7.5B parameters", Some(7.5e9), None),
        ] {
            assert_eq!(parameters(line), Some(Parameters { all, trainable }), "{line}");
        }
        for line in ["12.1 M    Non-trainable params", "Total estimated model params size (MB): 2776"] {
            assert_eq!(parameters(line), None, "{line}");
        }
    }
}
