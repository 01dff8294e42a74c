//! Checks names, units and patterns, so that a slip stops the load instead of making a silent rule.

use super::{Expr, FUNCTIONS, Function, Operator};
use crate::fact::Kind::{self, Flag, Lines, Number, Size, Text};
use crate::fact::{Value, vocabulary};

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Flag => "flag",
        Number => "number",
        Size => "size",
        Text => "text",
        Lines => "list of lines",
    }
}

pub(super) fn check(expr: &Expr) -> Result<Kind, String> {
    match expr {
        Expr::Literal(value) => Ok(value.kind()),
        Expr::Name(name, _) => vocabulary::kind(name),
        Expr::Not(inner) => match check(inner)? {
            Flag => Ok(Flag),
            other => {
                Err(format!("`not` needs a flag, not a {}; compare it or use known()", kind_name(other)))
            }
        },
        Expr::Matches(subject, pattern) => match (check(subject)?, pattern.check()) {
            (Text | Lines, Ok(())) => Ok(Flag),
            (Text | Lines, Err(error)) => {
                Err(format!("bad pattern: {error}\nescape a literal bracket with `\\`"))
            }
            (other, _) => Err(format!("`~` matches a text or lines, not a {}", kind_name(other))),
        },
        Expr::Binary(left, operator, right) => {
            let kind = binary(check(left)?, *operator, check(right)?)?;
            if let (
                Expr::Name(name, _),
                Operator::Equal | Operator::NotEqual,
                Expr::Literal(Value::Text(text)),
            ) = (&**left, operator, &**right)
            {
                vocabulary::check_choice(name, text)?;
            }
            Ok(kind)
        }
        Expr::Joined(operator, operands) => operands[1..]
            .iter()
            .try_fold(check(&operands[0])?, |left, right| binary(left, *operator, check(right)?)),
        Expr::Call(function, arguments) => {
            call(*function, &arguments.iter().map(check).collect::<Result<Vec<_>, _>>()?)
        }
    }
}

fn binary(left: Kind, operator: Operator, right: Kind) -> Result<Kind, String> {
    use Operator::*;
    let same = left == right;
    let verb = match (operator, left, right) {
        (And | Or, Flag, Flag) => return Ok(Flag),
        (Equal | NotEqual, Flag | Number | Size | Text, _) if same => return Ok(Flag),
        (Less | AtMost | Greater | AtLeast, Number | Size, _) if same => return Ok(Flag),
        (Add | Subtract, Number | Size, _) | (Otherwise, ..) if same => return Ok(left),
        (Multiply | Divide, Number | Size, Number) => return Ok(left),
        (Multiply, Number, Size) => return Ok(Size),
        (Divide, Size, Size) => return Ok(Number),
        (And | Or, ..) => "join with `and` or `or`",
        (Equal | NotEqual | Less | AtMost | Greater | AtLeast, ..) => "compare",
        (Add, ..) => "add",
        (Subtract, ..) => "subtract",
        (Multiply, ..) => "multiply",
        (Divide, ..) => "divide",
        (Otherwise, ..) => "join with `??`",
    };
    let hint = match (left, right) {
        (Size, Number) | (Number, Size) => {
            "; give the number a unit (`512 MiB`) or take a share (`10% * capacity`)"
        }
        (Lines, _) => "; match lines with `~`",
        _ => "",
    };
    Err(format!("cannot {verb} a {} and a {}{hint}", kind_name(left), kind_name(right)))
}

fn call(function: Function, arguments: &[Kind]) -> Result<Kind, String> {
    use Function::*;
    let wanted = match (function, arguments) {
        (Known, [_]) | (Seen, [Flag]) => return Ok(Flag),
        (If, [Flag, then, otherwise]) if then == otherwise => return Ok(*then),
        (Min | Max, [first @ (Number | Size), second]) if first == second => return Ok(*first),
        (Abs, [kind @ (Number | Size)]) => return Ok(*kind),
        (Round | Ceil | Sqrt | Pow2, [Number]) => return Ok(Number),
        (Percent, [Number]) | (About, [Number | Size]) | (Place | Changed, [_]) => return Ok(Text),
        (Known | Place | Changed, _) => "one fact",
        (Seen, _) => "one flag",
        (If, _) => "a flag and two values of one type",
        (Min | Max, _) => "two numbers or two sizes",
        (Abs | About, _) => "one number or size",
        (Round | Ceil | Sqrt | Pow2 | Percent, _) => "one number",
    };
    let name = FUNCTIONS.iter().find(|(_, known)| *known == function).map_or("", |(name, _)| name);
    Err(format!("{name}() takes {wanted}"))
}
