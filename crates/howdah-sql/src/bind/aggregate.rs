//! GROUP BY and the aggregate functions.

use std::cell::RefCell;

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    functions_aggregate::{
        count::count_udaf,
        min_max::{max_udaf, min_udaf},
        sum::sum_udaf,
    },
    logical_expr::{
        AggregateUDF, Expr, LogicalPlan, LogicalPlanBuilder, expr::AggregateFunction, ident,
    },
};
use howdah_core::{Error, Result};
use howdah_hive::{
    HiveType,
    cast::{is_integer, is_number, is_text},
};

use super::{Scope, Typed, engine_error};
use crate::{functions, syntax::unsupported};

/// The aggregates that one SELECT calls. Each stands in its expressions as a column.
#[derive(Default)]
pub struct Aggregates(RefCell<Vec<Expr>>);

fn aggregate_name(index: usize) -> String {
    format!("aggregate{index}")
}

fn key_name(index: usize) -> String {
    format!("key{index}")
}

impl Aggregates {
    pub const NAMES: [&str; 5] = ["avg", "count", "max", "min", "sum"];

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn add(&self, name: &str, mut arguments: Vec<Typed>, distinct: bool) -> Result<Typed> {
        if name == "count" && arguments.is_empty() {
            arguments.push(Typed::literal(1i64, HiveType::BigInt));
        }
        let Ok([value]) = <[Typed; 1]>::try_from(arguments) else {
            return Err(unsupported(format_args!("{name}() of several values")));
        };
        let count = |value: &Typed| self.column(count_udaf(), value, distinct, HiveType::BigInt);
        let hive_type = value.hive_type.clone();
        match (name, &hive_type) {
            ("count", HiveType::Float | HiveType::Double) if distinct => {
                Ok(count(&functions::canonical(value, true)?))
            }
            ("count", _) => value.check_null_is_seen().map(|()| count(&value)),
            ("min" | "max", _) if hive_type.is_primitive() && hive_type != HiveType::Void => {
                Ok(self.column(
                    if name == "min" {
                        min_udaf()
                    } else {
                        max_udaf()
                    },
                    &value,
                    false,
                    hive_type,
                ))
            }
            ("sum", &HiveType::Decimal(precision, scale)) => {
                // Summed in 256 bits, so that too large a total is NULL rather than wrapped.
                let total = self.column(
                    sum_udaf(),
                    &functions::widen_decimal(value, scale),
                    distinct,
                    hive_type,
                );
                functions::narrow_decimal(total, (precision + 10).min(38), scale)
            }
            // Hive's scale, and whether it overflows, depend on how its optimiser rewrites the query.
            ("avg", HiveType::Decimal(..)) => {
                Err(unsupported("avg() of decimals").remedy("Write sum(x) / count(x)"))
            }
            ("sum", _) if is_integer(&hive_type) => Ok(self.column(
                sum_udaf(),
                &value.cast(&HiveType::BigInt)?,
                distinct,
                HiveType::BigInt,
            )),
            ("sum" | "avg", _) if is_number(&hive_type) || is_text(&hive_type) => {
                let value = value.cast(&HiveType::Double)?;
                let total = self.column(sum_udaf(), &value, distinct, HiveType::Double);
                if name == "sum" {
                    Ok(total)
                } else {
                    functions::lookup("/")?.bind("/", vec![total, count(&value)])
                }
            }
            _ => Err(unsupported(format_args!("{name}() of {hive_type}"))),
        }
    }

    fn column(
        &self,
        function: std::sync::Arc<AggregateUDF>,
        value: &Typed,
        distinct: bool,
        returns: HiveType,
    ) -> Typed {
        let call = Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            vec![value.expr.clone()],
            distinct,
            None,
            Vec::new(),
            None,
        ));
        let mut calls = self.0.borrow_mut();
        let index = calls
            .iter()
            .position(|known| *known == call)
            .unwrap_or_else(|| {
                calls.push(call);
                calls.len() - 1
            });
        Typed::new(ident(aggregate_name(index)), returns)
    }

    /// Groups `input`, and rewrites `outputs` in terms of the keys and the aggregates.
    pub fn group<'a>(
        self,
        input: LogicalPlan,
        scope: &Scope,
        keys: &[Expr],
        outputs: impl Iterator<Item = &'a mut Expr>,
    ) -> Result<LogicalPlan> {
        for output in outputs {
            let rewritten = output.clone().transform_down(|expr| {
                Ok(match keys.iter().position(|key| *key == expr) {
                    Some(index) => {
                        Transformed::new(ident(key_name(index)), true, TreeNodeRecursion::Jump)
                    }
                    None => Transformed::no(expr),
                })
            });
            *output = rewritten.map_err(engine_error)?.data;
            let used = output.column_refs();
            if let Some(loose) = scope.0.iter().find(|column| {
                column
                    .value
                    .expr
                    .try_as_col()
                    .is_some_and(|column| used.contains(column))
            }) {
                return Err(Error::usage(format!(
                    "{} is neither in GROUP BY nor inside an aggregate",
                    loose.name
                )));
            }
        }
        let keys = keys
            .iter()
            .enumerate()
            .map(|(index, key)| key.clone().alias(key_name(index)));
        let calls = self
            .0
            .into_inner()
            .into_iter()
            .enumerate()
            .map(|(index, call)| call.alias(aggregate_name(index)));
        LogicalPlanBuilder::from(input)
            .aggregate(keys, calls)
            .and_then(LogicalPlanBuilder::build)
            .map_err(engine_error)
    }
}
