//! Planning a query.

use std::{cell::Cell, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, RecordBatch},
        compute::concat,
        datatypes::{Field, Schema},
    },
    catalog::{MemTable, TableProvider},
    common::{DataFusionError, JoinType},
    datasource::provider_as_source,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, ident, lit},
};
use howdah_core::{Error, Result};
use howdah_hive::{Column, HiveType, Storage};

use super::{Scope, Typed, aggregate::Aggregates, constant, engine_error, expr::Named, types};
use crate::{
    scan::TableScan,
    session::Session,
    syntax::{
        ast::{self, Body, Item, Join, Source},
        unsupported,
    },
};

/// A plan, and what its columns are called. In the plan itself each has a name that is unique in
/// the statement, so DataFusion never resolves one.
#[derive(Clone)]
pub struct Relation {
    pub plan: LogicalPlan,
    pub scope: Scope,
}

impl Relation {
    fn then(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> Result<LogicalPlanBuilder, DataFusionError>,
    ) -> Result<Self> {
        Ok(Self {
            plan: step(self.plan.into())
                .and_then(LogicalPlanBuilder::build)
                .map_err(engine_error)?,
            ..self
        })
    }

    fn called(mut self, table: &str) -> Self {
        self.scope
            .0
            .iter_mut()
            .for_each(|column| column.table = Some(table.to_owned()));
        self
    }

    pub fn columns(&self) -> Vec<Column> {
        self.scope
            .0
            .iter()
            .map(|column| Column::new(&column.name, column.value.hive_type.clone()))
            .collect()
    }
}

/// The named queries that are in sight, the innermost last.
type With<'a> = [&'a (String, ast::Query)];

pub struct Binder<'a> {
    session: &'a Session<'a>,
    names_used: Cell<usize>,
    /// Whether rows are only scanned, filtered and projected, so that their order means something.
    pub is_plain: Cell<bool>,
}

impl<'a> Binder<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self {
            session,
            names_used: Cell::new(0),
            is_plain: Cell::new(true),
        }
    }

    fn fresh_name(&self) -> String {
        format!("c{}", self.names_used.replace(self.names_used.get() + 1))
    }

    /// Replaces a relation's columns with expressions over them.
    pub fn project(&self, input: Relation, columns: Vec<Named>) -> Result<Relation> {
        let (expressions, columns): (Vec<Expr>, _) = columns
            .into_iter()
            .map(|Named { table, name, value }| {
                let inner = self.fresh_name();
                (
                    value.expr.alias(&inner),
                    Named {
                        table,
                        name,
                        value: Typed::new(ident(inner), value.hive_type)
                            .taken_from_text(value.is_from_text),
                    },
                )
            })
            .unzip();
        Relation {
            scope: Scope(columns),
            ..input
        }
        .then(|plan| plan.project(expressions))
    }

    /// Gives a relation exactly these columns, from these values.
    pub fn assign(
        &self,
        input: Relation,
        values: Vec<Typed>,
        columns: &[Column],
    ) -> Result<Relation> {
        let assigned = values.into_iter().zip(columns).map(|(value, column)| {
            let value = value
                .cast(&column.hive_type)
                .map_err(|error| error.context(&column.name))?;
            Ok(Named {
                table: None,
                name: column.name.clone(),
                value,
            })
        });
        self.project(input, assigned.collect::<Result<_>>()?)
    }

    pub fn bind(&self, query: &ast::Query) -> Result<Relation> {
        self.query(query, &[])
    }

    fn query(&self, query: &ast::Query, outer: &With<'_>) -> Result<Relation> {
        let with: Vec<_> = outer.iter().copied().chain(&query.with).collect();
        let relation = match &query.body {
            Body::Select(select) => self.select(select, query, &with)?,
            body => {
                let input = self.body(body, &with)?;
                let keys = sort_keys(query, &input.scope, &|expr| input.scope.bind(expr, None))?;
                self.sort(input, keys)?
            }
        };
        match query.limit {
            Some(_) => relation.then(|plan| plan.limit(query.skip, query.limit)),
            None => Ok(relation),
        }
    }

    fn sort(&self, input: Relation, keys: Vec<SortExpr>) -> Result<Relation> {
        if keys.is_empty() {
            return Ok(input);
        }
        self.is_plain.set(false);
        input.then(|plan| plan.sort(keys))
    }

    fn distinct(&self, input: Relation) -> Result<Relation> {
        self.is_plain.set(false);
        input.then(LogicalPlanBuilder::distinct)
    }

    fn body(&self, body: &Body, with: &With<'_>) -> Result<Relation> {
        match body {
            Body::Nested(query) => self.query(query, with),
            Body::Values(rows) => self.values(rows, None),
            Body::Select(_) => self.query(
                &ast::Query {
                    with: Vec::new(),
                    body: body.clone(),
                    order: Vec::new(),
                    distribute: Vec::new(),
                    skip: 0,
                    limit: None,
                },
                with,
            ),
            Body::Union {
                left,
                right,
                distinct,
            } => {
                let (left, right) = (self.body(left, with)?, self.body(right, with)?);
                if left.scope.0.len() != right.scope.0.len() {
                    return Err(Error::usage(
                        "the two sides of a UNION have different numbers of columns",
                    ));
                }
                let shared = left
                    .columns()
                    .into_iter()
                    .zip(right.columns())
                    .map(|(a, b)| {
                        Ok(Column {
                            hive_type: types::common(&a.hive_type, &b.hive_type)?,
                            ..a
                        })
                    });
                let shared = shared.collect::<Result<Vec<_>>>()?;
                let [left, right] = [left, right].map(|side| {
                    self.assign(
                        side.clone(),
                        side.scope
                            .0
                            .into_iter()
                            .map(|column| column.value)
                            .collect(),
                        &shared,
                    )
                });
                let right = right?.plan;
                let union = left?.then(|plan| plan.union(right))?;
                if *distinct {
                    self.distinct(union)
                } else {
                    Ok(union)
                }
            }
        }
    }

    /// Constant rows. An INSERT gives `types`, so that each value is cast by itself.
    pub fn values(&self, rows: &[Vec<ast::Expr>], types: Option<&[Column]>) -> Result<Relation> {
        let width = types.map_or(rows[0].len(), <[Column]>::len);
        if let Some(row) = rows.iter().find(|row| row.len() != width) {
            return Err(Error::usage(format!(
                "a row of VALUES has {} values instead of {width}",
                row.len()
            )));
        }
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for index in 0..width {
            let values = rows.iter().map(|row| {
                constant(&row[index]).and_then(|value| {
                    types.map_or(Ok(value.clone()), |types| {
                        value.cast(&types[index].hive_type)
                    })
                })
            });
            let (values, hive_type) = types::unify(values.collect::<Result<_>>()?, types::common)?;
            let cells = values
                .iter()
                .map(|value| crate::engine::evaluate_constant(&value.expr))
                .collect::<Result<Vec<_>>>()?;
            arrays.push(
                concat(
                    &cells
                        .iter()
                        .map(|cell| cell as &dyn Array)
                        .collect::<Vec<_>>(),
                )
                .map_err(Error::failed)?,
            );
            columns.push(Column::new(&format!("col{}", index + 1), hive_type));
        }
        let schema = Arc::new(Schema::new(
            columns
                .iter()
                .map(|column| Field::new(&column.name, column.hive_type.data_type(), true))
                .collect::<Vec<_>>(),
        ));
        let batch = RecordBatch::try_new(schema.clone(), arrays).map_err(Error::failed)?;
        self.scan(
            Arc::new(MemTable::try_new(schema, vec![vec![batch]]).map_err(engine_error)?),
            columns.iter(),
            false,
        )
    }

    fn scan<'c>(
        &self,
        provider: Arc<dyn TableProvider>,
        columns: impl Iterator<Item = &'c Column>,
        is_text: bool,
    ) -> Result<Relation> {
        let plan = LogicalPlanBuilder::scan(self.fresh_name(), provider_as_source(provider), None)
            .and_then(LogicalPlanBuilder::build)
            .map_err(engine_error)?;
        let columns = columns.map(|column| Named {
            table: None,
            name: column.name.clone(),
            value: Typed::new(ident(&column.name), column.hive_type.clone())
                .taken_from_text(is_text),
        });
        self.project(
            Relation {
                plan,
                scope: Scope::default(),
            },
            columns.collect(),
        )
    }

    fn source(&self, source: &Source, with: &With<'_>) -> Result<Relation> {
        match source {
            Source::Query(query, alias) => Ok(self.query(query, with)?.called(alias)),
            Source::Table(name, alias) => {
                let relation = match with
                    .iter()
                    .rposition(|(known, _)| name.database.is_none() && *known == name.table)
                {
                    Some(index) => self.query(&with[index].1, &with[..index])?,
                    None => {
                        let table = self.session.table(name)?;
                        self.scan(
                            Arc::new(TableScan::new(self.session, table.clone())?),
                            table.all_columns(),
                            table.storage == Storage::Text,
                        )?
                    }
                };
                Ok(relation.called(alias.as_ref().unwrap_or(&name.table)))
            }
            Source::Join {
                left,
                right,
                kind,
                on,
            } => {
                self.is_plain.set(false);
                let (left, right) = (self.source(left, with)?, self.source(right, with)?);
                let both = Scope([left.scope.0.clone(), right.scope.0].concat());
                let on = on
                    .as_ref()
                    .map_or(Ok(lit(true)), |on| both.bind(on, None)?.into_condition())?;
                let (kind, scope) = match kind {
                    Join::Inner => (JoinType::Inner, both),
                    Join::Left => (JoinType::Left, both),
                    Join::Right => (JoinType::Right, both),
                    Join::Full => (JoinType::Full, both),
                    Join::Semi => (JoinType::LeftSemi, left.scope.clone()),
                };
                Relation { scope, ..left }.then(|plan| plan.join_on(right.plan, kind, [on]))
            }
        }
    }

    fn select(
        &self,
        select: &ast::Select,
        query: &ast::Query,
        with: &With<'_>,
    ) -> Result<Relation> {
        let mut input = match &select.from {
            Some(source) => self.source(source, with)?,
            None => Relation {
                plan: LogicalPlanBuilder::empty(true)
                    .build()
                    .map_err(engine_error)?,
                scope: Scope::default(),
            },
        };
        let scope = input.scope.clone();
        if let Some(filter) = &select.filter {
            let condition = scope.bind(filter, None)?.into_condition()?;
            input = input.then(|plan| plan.filter(condition))?;
        }
        let aggregates = Aggregates::default();
        let mut outputs = items(&select.items, &scope, &aggregates)?;
        // HAVING and ORDER BY see the aliases, and behind them the input's columns.
        let aliases = outputs.0.iter().filter(|output| {
            output.table.is_none() && !scope.0.iter().any(|column| column.name == output.name)
        });
        let both = Scope(aliases.chain(&scope.0).cloned().collect());
        let bind = |expr: &ast::Expr| both.bind(expr, Some(&aggregates));
        let mut having = select
            .having
            .as_ref()
            .map(|having| bind(having)?.into_condition())
            .transpose()?;
        // Inside an expression, Hive takes a name for the alias that hides a column.
        let renames = outputs.0.iter().filter(|output| {
            let mut inputs = scope.0.iter();
            output.table.is_none()
                && !inputs
                    .any(|input| input.name == output.name && input.value.expr == output.value.expr)
        });
        let either = Scope(renames.chain(&scope.0).cloned().collect());
        let mut keys = sort_keys(query, &outputs, &|expr| match expr {
            ast::Expr::Call { name, .. } if Aggregates::NAMES.contains(&name.as_str()) => {
                bind(expr)
            }
            _ => either.bind(expr, Some(&aggregates)),
        })?;

        if !select.group_by.is_empty() || !aggregates.is_empty() {
            self.is_plain.set(false);
            if select
                .group_by
                .iter()
                .any(|key| matches!(key, ast::Expr::Number(_)))
            {
                return Err(unsupported("GROUP BY a position").remedy("Name the column"));
            }
            let group_by = select
                .group_by
                .iter()
                .map(|key| Ok(scope.bind(key, None)?.expr))
                .collect::<Result<Vec<_>>>()?;
            let expressions = outputs
                .0
                .iter_mut()
                .map(|output| &mut output.value.expr)
                .chain(&mut having)
                .chain(keys.iter_mut().map(|key| &mut key.expr));
            input.plan = aggregates.group(input.plan, &scope, &group_by, expressions)?;
        }
        if let Some(having) = having {
            input = input.then(|plan| plan.filter(having))?;
        }
        if !select.distinct {
            return self.project(self.sort(input, keys)?, outputs.0);
        }
        let distinct = self.distinct(self.project(input, outputs.0.clone())?)?;
        for key in &mut keys {
            let position = outputs
                .0
                .iter()
                .position(|output| output.value.expr == key.expr);
            key.expr = distinct.scope.0[position.ok_or_else(|| {
                Error::usage("with DISTINCT, a query can be ordered only by what it selects")
            })?]
            .value
            .expr
            .clone();
        }
        self.sort(distinct, keys)
    }
}

fn items(items: &[Item], scope: &Scope, aggregates: &Aggregates) -> Result<Scope> {
    let mut outputs = Vec::new();
    for item in items {
        match item {
            Item::All(table) => {
                let before = outputs.len();
                outputs.extend(
                    scope
                        .0
                        .iter()
                        .filter(|column| table.is_none() || column.table == *table)
                        .cloned(),
                );
                if outputs.len() == before {
                    return Err(Error::usage(format!(
                        "there is no table {}for `*`",
                        table
                            .as_ref()
                            .map_or(String::new(), |table| format!("{table} "))
                    )));
                }
            }
            Item::Expr(expr, alias) => {
                let (table, name) = match (alias, expr) {
                    (Some(name), _) | (None, ast::Expr::Name(name)) => (None, name.clone()),
                    (None, ast::Expr::Member(owner, name)) => {
                        (scope.table_named(owner).map(str::to_owned), name.clone())
                    }
                    _ => (None, format!("_c{}", outputs.len())),
                };
                outputs.push(Named {
                    table,
                    name,
                    value: scope.bind(expr, Some(aggregates))?,
                });
            }
        }
    }
    Ok(Scope(outputs))
}

/// A key is a position or a name among `outputs`, or else whatever `bind` makes of it.
fn sort_keys(
    query: &ast::Query,
    outputs: &Scope,
    bind: &dyn Fn(&ast::Expr) -> Result<Typed>,
) -> Result<Vec<SortExpr>> {
    let resolve = |expr: &ast::Expr| match expr {
        ast::Expr::Number(position) => {
            let output = position
                .parse::<usize>()
                .ok()
                .and_then(|position| outputs.0.get(position.checked_sub(1)?));
            output.map(|output| output.value.clone()).ok_or_else(|| {
                Error::usage(format!("there is no column number {position} to order by"))
            })
        }
        ast::Expr::Name(name) => outputs.find(None, name).or_else(|_| bind(expr)),
        _ => bind(expr),
    };
    query
        .distribute
        .iter()
        .try_for_each(|key| resolve(key).map(drop))?;
    let key = |ordering: &ast::Ordering| match resolve(&ordering.expr)? {
        Typed {
            hive_type: HiveType::Map(..) | HiveType::Array(_) | HiveType::Struct(_),
            ..
        } => Err(unsupported("ordering by an array, map or struct")),
        value => Ok(value.expr.sort(ordering.ascending, ordering.nulls_first)),
    };
    query.order.iter().map(key).collect()
}
