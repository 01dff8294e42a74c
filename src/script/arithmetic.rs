//! The whole numbers of `$((...))`.

use nom::branch::alt;
use nom::character::complete::{char, i64 as number, multispace0, one_of};
use nom::combinator::all_consuming;
use nom::sequence::delimited;
use nom::{IResult, Parser};

/// Short enough that its brackets cannot nest deeply.
const MAX_LENGTH: usize = 128;

/// The value of an expression whose variables have been filled in.
pub fn evaluate(expression: &str) -> Option<i64> {
    (expression.len() <= MAX_LENGTH).then_some(())?;
    all_consuming(sum).parse(expression).ok()?.1
}

type Parsed<'a> = IResult<&'a str, Option<i64>, ()>;

fn sum(input: &str) -> Parsed<'_> {
    chain(input, "+-", product)
}

fn product(input: &str) -> Parsed<'_> {
    chain(input, "*/%", operand)
}

fn operand(input: &str) -> Parsed<'_> {
    delimited(multispace0, alt((number.map(Some), delimited(char('('), sum, char(')')))), multispace0)
        .parse(input)
}

fn chain<'a>(input: &'a str, operators: &str, part: fn(&str) -> Parsed<'_>) -> Parsed<'a> {
    let (mut rest, mut value) = part(input)?;
    while let Ok((after, operator)) = one_of::<_, _, ()>(operators)(rest) {
        let (after, right) = part(after)?;
        let apply = match operator {
            '+' => i64::checked_add,
            '-' => i64::checked_sub,
            '*' => i64::checked_mul,
            '/' => i64::checked_div,
            _ => i64::checked_rem,
        };
        (rest, value) = (after, value.zip(right).and_then(|(left, right)| apply(left, right)));
    }
    Ok((rest, value))
}
