//! The grammar, from the loosest operator to the tightest.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::character::complete::{char, multispace0, space0};
use nom::combinator::{cut, fail, opt, verify};
use nom::multi::separated_list1;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::{Expr, FUNCTIONS, Operator};
use crate::fact::Value;
use crate::fact::vocabulary::NAMES;
use crate::pattern::Pattern;
use crate::{literal, size};

type Parsed<'a, T = Expr> = IResult<&'a str, T>;

/// Parsing, checking and evaluating all recurse, and a browser's stack is small.
const MAX_NESTING: usize = 16;
const MAX_OPERATORS: usize = 200;

pub fn expression(source: &str) -> Result<Expr, String> {
    let rest = match terminated(disjunction, multispace0).parse(source) {
        Ok(("", expr)) => return Ok(expr),
        Ok((rest, _)) => rest,
        Err(nom::Err::Error(error) | nom::Err::Failure(error)) => error.input.trim_start(),
        Err(nom::Err::Incomplete(_)) => "",
    };
    let hint = match rest.chars().next() {
        None => return Err("the expression ends too early: a value, a quote or a `)` is missing".into()),
        Some('&') => "; write `and`".into(),
        Some('|') => "; write `or`".into(),
        Some('!') => "; write `not`".into(),
        Some('=') => "; compare with `==`".into(),
        Some('(') => {
            format!("; the functions are {}", Vec::from_iter(FUNCTIONS.iter().map(|f| f.0)).join(", "))
        }
        Some(_) => "; sizes are written as `512 MiB`, shares as `10%`, patterns as `frames ~ 'regex'`".into(),
    };
    Err(format!("cannot read `{}`{hint}", rest.chars().take(30).collect::<String>()))
}

pub fn check_size(source: &str) -> Result<(), String> {
    let (mut depth, mut operators, mut rest) = (0usize, 0, source);
    while let Some(c) = rest.chars().next() {
        if let Ok((after, _)) = quoted(rest) {
            rest = after;
            continue;
        }
        if let Ok((after, word)) = word(rest) {
            operators += usize::from(matches!(word, "and" | "or" | "not"));
            rest = after;
            continue;
        }
        depth = if c == ')' { depth.saturating_sub(1) } else { depth + usize::from(c == '(') };
        operators += usize::from("+-*/?<>=~".contains(c));
        if depth > MAX_NESTING || operators > MAX_OPERATORS {
            return Err(format!(
                "an expression may have {MAX_NESTING} nested brackets and {MAX_OPERATORS} operators"
            ));
        }
        rest = &rest[c.len_utf8()..];
    }
    if operators > MAX_OPERATORS {
        return Err(format!("an expression may have {MAX_OPERATORS} operators"));
    }
    Ok(())
}

fn disjunction(input: &str) -> Parsed<'_> {
    chain(input, conjunction, &[("or", Operator::Or)])
}

fn conjunction(input: &str) -> Parsed<'_> {
    chain(input, negation, &[("and", Operator::And)])
}

fn negation(input: &str) -> Parsed<'_> {
    match after_token(after_space(input), "not") {
        Some(rest) => cut(negation).map(|inner| Expr::Not(Box::new(inner))).parse(rest),
        None => comparison(input),
    }
}

fn comparison(input: &str) -> Parsed<'_> {
    use Operator::*;
    let operators =
        [("==", Equal), ("!=", NotEqual), ("<=", AtMost), (">=", AtLeast), ("<", Less), (">", Greater)];
    let (rest, left) = chain(input, sum, &operators)?;
    let Some(rest) = after_token(after_space(rest), "~") else { return Ok((rest, left)) };
    let (rest, pattern) = cut(quoted).parse(after_space(rest))?;
    Ok((rest, Expr::Matches(Box::new(left), Box::new(Pattern::new(pattern)))))
}

fn sum(input: &str) -> Parsed<'_> {
    chain(input, product, &[("+", Operator::Add), ("-", Operator::Subtract)])
}

fn product(input: &str) -> Parsed<'_> {
    chain(input, fallback, &[("*", Operator::Multiply), ("/", Operator::Divide)])
}

fn fallback(input: &str) -> Parsed<'_> {
    chain(input, atom, &[("??", Operator::Otherwise)])
}

/// Operands joined by left-associative operators.
fn chain<'a>(
    input: &'a str,
    operand: fn(&'a str) -> Parsed<'a>,
    operators: &[(&str, Operator)],
) -> Parsed<'a> {
    let (mut rest, mut left) = operand(input)?;
    loop {
        rest = after_space(rest);
        let mut next = operators.iter().filter_map(|&(token, it)| Some((after_token(rest, token)?, it)));
        let Some((after, operator)) = next.next() else { return Ok((rest, left)) };
        let (after, right) = cut(operand).parse(after)?;
        (rest, left) = (after, join(left, operator, right));
    }
}

fn join(left: Expr, operator: Operator, right: Expr) -> Expr {
    match (left, operator) {
        (Expr::Joined(own, mut operands), _) if own == operator => {
            operands.push(right);
            Expr::Joined(operator, operands)
        }
        (left, Operator::And | Operator::Or) => Expr::Joined(operator, vec![left, right]),
        (left, _) => Expr::Binary(Box::new(left), operator, Box::new(right)),
    }
}

fn atom(input: &str) -> Parsed<'_> {
    let text = quoted.map(|text| Expr::Literal(Value::text(text)));
    let bracketed = preceded(char('('), cut(terminated(disjunction, (multispace0, char(')')))));
    alt((name_or_call, amount.map(Expr::Literal), text, bracketed)).parse(after_space(input))
}

fn name_or_call(input: &str) -> Parsed<'_> {
    let (rest, name) = verify(word, |word: &str| !matches!(word, "and" | "or" | "not")).parse(input)?;
    if let Ok(flag) = name.parse() {
        return Ok((rest, Expr::Literal(Value::Flag(flag))));
    }
    let Some(&(_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name && rest.starts_with('('))
    else {
        return Ok((rest, Expr::Name(name.to_owned(), NAMES.get_index_of(name))));
    };
    let arguments = separated_list1((multispace0, char(',')), disjunction);
    let call = delimited(char('('), arguments, (multispace0, char(')')));
    cut(call).map(|arguments| Expr::Call(function, arguments)).parse(rest)
}

fn amount(input: &str) -> Parsed<'_, Value> {
    let (rest, number) = size::decimal(input)?;
    let size = preceded(space0, size::unit).map(|unit| Value::Size(number * unit));
    let share = char('%').map(|_| Value::Number(number / 100.0));
    opt(alt((size, share))).map(|scaled| scaled.unwrap_or(Value::Number(number))).parse(rest)
}

/// Text between single or double quotes, taken as it stands so that a regex needs no extra escapes.
fn quoted(input: &str) -> Parsed<'_, &str> {
    let between = |quote| delimited(tag(quote), take_until(quote), tag(quote));
    alt((between("'"), between("\""))).parse(input)
}

fn word(input: &str) -> Parsed<'_, &str> {
    if !input.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return fail().parse(input);
    }
    let (word, rest) =
        input.split_at(input.bytes().take_while(|&byte| is_word_character(byte.into())).count());
    Ok((rest, word))
}

/// What follows a sign or a whole keyword. Every operand is tried for each, which combinators would make slow.
#[inline(always)]
fn after_token<'a>(input: &'a str, token: &str) -> Option<&'a str> {
    let rest = literal::starts_with(input, token).then(|| &input[token.len()..])?;
    (!token.ends_with(is_word_character) || !rest.starts_with(is_word_character)).then_some(rest)
}

#[inline]
fn after_space(input: &str) -> &str {
    &input[input.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count()..]
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}
