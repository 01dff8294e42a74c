//! The grammar, from the loosest operator to the tightest.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_until, take_while};
use nom::character::complete::{char, multispace0, satisfy, space0};
use nom::combinator::{cut, not, opt, recognize, value, verify};
use nom::error::Error;
use nom::multi::separated_list1;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::{Expr, FUNCTIONS, Operator};
use crate::fact::Value;
use crate::fact::vocabulary::NAMES;
use crate::pattern::Pattern;
use crate::size;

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
    chain(input, conjunction, value(Operator::Or, keyword("or")))
}

fn conjunction(input: &str) -> Parsed<'_> {
    chain(input, negation, value(Operator::And, keyword("and")))
}

fn negation(input: &str) -> Parsed<'_> {
    let negated = preceded((multispace0, keyword("not")), cut(negation));
    alt((negated.map(|inner| Expr::Not(Box::new(inner))), comparison)).parse(input)
}

fn comparison(input: &str) -> Parsed<'_> {
    let operator = alt((
        value(Operator::Equal, tag("==")),
        value(Operator::NotEqual, tag("!=")),
        value(Operator::AtMost, tag("<=")),
        value(Operator::AtLeast, tag(">=")),
        value(Operator::Less, tag("<")),
        value(Operator::Greater, tag(">")),
    ));
    let (rest, left) = chain(input, sum, operator)?;
    let (rest, pattern) = opt(preceded((multispace0, char('~'), multispace0), cut(quoted))).parse(rest)?;
    Ok(match pattern {
        Some(pattern) => (rest, Expr::Matches(Box::new(left), Box::new(Pattern::new(pattern)))),
        None => (rest, left),
    })
}

fn sum(input: &str) -> Parsed<'_> {
    chain(input, product, alt((value(Operator::Add, char('+')), value(Operator::Subtract, char('-')))))
}

fn product(input: &str) -> Parsed<'_> {
    chain(input, fallback, alt((value(Operator::Multiply, char('*')), value(Operator::Divide, char('/')))))
}

fn fallback(input: &str) -> Parsed<'_> {
    chain(input, atom, value(Operator::Otherwise, tag("??")))
}

/// Operands joined by left-associative operators.
fn chain<'a>(
    input: &'a str,
    operand: fn(&'a str) -> Parsed<'a>,
    operator: impl Parser<&'a str, Output = Operator, Error = Error<&'a str>>,
) -> Parsed<'a> {
    let mut next = opt((preceded(multispace0, operator), cut(operand)));
    let (mut rest, mut left) = operand(input)?;
    while let (after, Some((operator, right))) = next.parse(rest)? {
        (rest, left) = (after, join(left, operator, right));
    }
    Ok((rest, left))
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
    preceded(multispace0, alt((name_or_call, amount.map(Expr::Literal), text, bracketed))).parse(input)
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
    recognize((satisfy(|c| c.is_ascii_alphabetic()), take_while(is_word_character))).parse(input)
}

fn keyword<'a>(word: &'static str) -> impl Parser<&'a str, Output = &'a str, Error = Error<&'a str>> {
    terminated(tag(word), not(satisfy(is_word_character)))
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}
