//! Comparisons, conditions and NULLs.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        datatypes::Float64Type,
    },
    logical_expr::{Expr, Operator, binary_expr},
};
use howdah_core::Result;
use howdah_formats::hive_text::parse_integer;
use howdah_hive::{HiveType, cast::is_integer};

use super::{ANY, Function, function};
use crate::bind::{Typed, types};

pub const FUNCTIONS: &[Function] = &[
    function("=,==,<>,!=,<,<=,>,>=,<=>", 2, 2, compare),
    function("and,or", 2, 2, |name, arguments| {
        let conditions = arguments
            .into_iter()
            .map(Typed::into_condition)
            .collect::<Result<Vec<_>>>()?;
        let operator = if name == "and" {
            Operator::And
        } else {
            Operator::Or
        };
        Ok(condition(binary_expr(
            conditions[0].clone(),
            operator,
            conditions[1].clone(),
        )))
    }),
    function("not", 1, 1, |_, mut arguments| {
        Ok(condition(!arguments.remove(0).into_condition()?))
    }),
    function("isnull", 1, 1, |_, mut arguments| {
        Ok(condition(arguments.remove(0).expr.is_null()))
    }),
    function("isnotnull", 1, 1, |_, mut arguments| {
        Ok(condition(arguments.remove(0).expr.is_not_null()))
    }),
    function("between", 3, 3, |_, arguments| {
        let values = for_comparison(arguments)?;
        let between = values[0]
            .clone()
            .gt_eq(values[1].clone())
            .and(values[0].clone().lt_eq(values[2].clone()));
        // Unlike AND, it is NULL whenever the lower bound is.
        let lacks_a_bound = condition(values[1].clone().is_null());
        Typed::choose(vec![(lacks_a_bound, Typed::null())], condition(between))
    }),
    function("in", 2, ANY, |_, arguments| {
        let mut values = for_comparison(arguments)?;
        Ok(condition(values.remove(0).in_list(values, false)))
    }),
    function("if", 3, 3, |_, mut arguments| {
        Typed::choose(
            vec![(arguments.remove(0), arguments.remove(0))],
            arguments.remove(0),
        )
    }),
    function("coalesce", 1, ANY, first_present),
    function("nvl", 2, 2, first_present),
    function("nullif", 2, 2, |_, arguments| {
        Typed::choose(
            vec![(compare("=", arguments.clone())?, Typed::null())],
            arguments[0].clone(),
        )
    }),
    function("greatest,least", 2, ANY, extreme),
];

fn condition(expr: Expr) -> Typed {
    Typed::new(expr, HiveType::Boolean)
}

fn compare(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let operator = match name {
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        "<>" | "!=" => Operator::NotEq,
        "<=>" => Operator::IsNotDistinctFrom,
        _ => Operator::Eq,
    };
    let mut values = for_comparison(arguments)?;
    Ok(condition(binary_expr(
        values.remove(0),
        operator,
        values.remove(0),
    )))
}

fn for_comparison(mut arguments: Vec<Typed>) -> Result<Vec<Expr>> {
    // A quoted whole number beside an integer stays exact, where a double would round a long id.
    if arguments
        .iter()
        .any(|argument| is_integer(&argument.hive_type))
    {
        for argument in &mut arguments {
            if let Some(whole) = argument
                .text_value()
                .filter(|text| !text.contains('.'))
                .and_then(|text| parse_integer(text.as_bytes()))
            {
                *argument = Typed::literal(whole, HiveType::BigInt);
            }
        }
    }
    let (values, shared) = types::unify(arguments, types::comparable)?;
    let comparable = |value: Typed| match shared {
        HiveType::Void => value.cast(&HiveType::Boolean),
        // Arrow orders -0.0 before 0.0, and NaNs by their bits.
        HiveType::Float | HiveType::Double => Typed::call(
            "canonical",
            vec![value.cast(&HiveType::Double)?],
            HiveType::Double,
            |arrays: &[ArrayRef]| {
                Ok(Arc::new(
                    arrays[0]
                        .as_primitive::<Float64Type>()
                        .unary::<_, Float64Type>(|value| {
                            if value.is_nan() {
                                f64::NAN
                            } else {
                                value + 0.0
                            }
                        }),
                ))
            },
        ),
        _ => Ok(value),
    };
    values
        .into_iter()
        .map(|value| Ok(comparable(value)?.expr))
        .collect()
}

fn first_present(_: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let last = arguments.pop().unwrap_or_else(Typed::null);
    if arguments.is_empty() {
        return Ok(last);
    }
    Typed::choose(
        arguments
            .into_iter()
            .map(|value| (condition(value.expr.clone().is_not_null()), value))
            .collect(),
        last,
    )
}

fn extreme(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    use datafusion::arrow::compute::kernels::{cmp, nullif::nullif, zip::zip};
    let (values, shared) = types::unify(arguments, types::comparable)?;
    let wins = if name == "greatest" { cmp::gt } else { cmp::lt };
    Typed::call(name, values, shared, move |arrays| {
        let best = arrays[1..]
            .iter()
            .try_fold(arrays[0].clone(), |best, next| {
                let next_wins = wins(next, &best)?;
                nullif(
                    &zip(&next_wins, next, &best)?,
                    &datafusion::arrow::compute::is_null(&next_wins)?,
                )
            });
        best.map_err(howdah_core::Error::failed)
    })
}
