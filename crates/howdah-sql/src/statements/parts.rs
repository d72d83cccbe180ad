//! An INSERT's query cut into parts that other machines run, each over some splits of its one table.

use std::sync::Arc;

use datafusion::{
    arrow::array::RecordBatch,
    common::tree_node::{Transformed, TreeNode},
    datasource::{provider_as_source, source_as_provider},
    logical_expr::{Expr, LogicalPlan},
};
use howdah_core::{Error, Result};
use howdah_hive::{Split, Storage, Table};
use howdah_job::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    hbase::without_ordering,
    insert::{drain, rows_for},
};
use crate::{
    bind::{Relation, engine_error},
    engine::optimize,
    scan::TableScan,
    session::{Session, with_tables},
    syntax::{ast::Statement, parse_statement},
};

/// Each part leaves runs that every writing task reads, so fewer parts are cheaper, up to the size
/// at which one is slow to repeat.
const PART_BYTES: u64 = 256 << 20;
/// A stripe or row group, and the batches on their way to the sort.
const READING_MEMORY: u64 = 96 << 20;

/// Refuses a plan whose rows do not each come from one row of one table.
pub fn check(plan: &LogicalPlan) -> Result<()> {
    let refused = match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::EmptyRelation(_) => {
            return plan.inputs().into_iter().try_for_each(check);
        }
        LogicalPlan::TableScan(_) => match scan_in(plan) {
            Some((scan, _)) if scan.table.storage == Storage::Hbase => "reading an HBase table",
            _ => return Ok(()),
        },
        LogicalPlan::Join(_) => "JOIN",
        LogicalPlan::Aggregate(_) => "GROUP BY or an aggregate function",
        LogicalPlan::Union(_) => "UNION",
        LogicalPlan::Limit(_) => "LIMIT",
        LogicalPlan::Sort(_) => "an order that is in a subquery or picks between duplicates",
        LogicalPlan::Distinct(_) => "DISTINCT in a subquery or UNION",
        _ => "this query",
    };
    Err(Error::usage(format!("{refused} cannot run on Spark, where an INSERT may scan, filter, project, DISTINCT and CLUSTER BY"))
        .remedy("Insert the query's rows into a table first, or use --engine local"))
}

/// The scan at the bottom of a plan that passed [`check`], and its filters.
fn scan_in(plan: &LogicalPlan) -> Option<(TableScan, &[Expr])> {
    let LogicalPlan::TableScan(node) = plan else {
        return scan_in(plan.inputs().first()?);
    };
    let provider = source_as_provider(&node.source).ok()?;
    Some((provider.downcast_ref::<TableScan>()?.clone(), &node.filters))
}

/// The parts in the order of their rows, or `None` if the query reads no table.
pub fn divide(
    session: &Session<'_>,
    target: &Table,
    relation: &Relation,
) -> Result<Option<Vec<QueryPart>>> {
    let plan = optimize(&relation.plan)?;
    let Some((scan, filters)) = scan_in(&plan) else {
        return Ok(None);
    };
    let splits = scan.splits(filters)?;
    let query = Arc::new(Query {
        text: session.text.clone(),
        database: session.database.clone(),
        source: (*scan.table).clone(),
        target: target.clone(),
    });
    let total: u64 = splits.iter().map(crate::scan::size).sum();
    let count = total
        .div_ceil(PART_BYTES)
        .max(session.context.slots() as u64);
    let parts = crate::scan::shares(splits, count as usize).into_iter();
    let parts = parts.filter(|splits| !splits.is_empty());
    Ok(Some(
        parts
            .map(|splits| QueryPart {
                query: query.clone(),
                splits,
            })
            .collect(),
    ))
}

/// A worker plans the statement again, since a plan does not travel.
#[derive(Debug, Serialize, Deserialize)]
struct Query {
    text: String,
    database: String,
    source: Table,
    target: Table,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueryPart {
    query: Arc<Query>,
    splits: Vec<Split>,
}

impl howdah_hbase::Split for QueryPart {
    const SORT_KIND: &'static str = "sql-sort";

    fn memory(&self) -> u64 {
        READING_MEMORY
    }

    fn read(
        &self,
        context: &Context,
        take: &mut (dyn FnMut(&RecordBatch) -> Result<()> + Send),
    ) -> Result<()> {
        let Query {
            text,
            database,
            source,
            target,
        } = &*self.query;
        let context = &Context {
            threads: 1,
            ..context.clone()
        };
        with_tables(context, database, vec![source.clone()], |session| {
            let Statement::Insert(statement) = parse_statement(text)? else {
                return Err(Error::usage("the statement is no INSERT"));
            };
            let query = without_ordering(session, target, &statement)?;
            let mut relation = rows_for(session, target, &statement, &query, &[])?;
            relation.plan = self.narrow(relation.plan)?;
            let (take, memory) = (Mutex::new(take), READING_MEMORY as usize);
            drain(
                session,
                target,
                &relation,
                memory,
                |_, _| (),
                |(), batch| take.lock()(batch),
                Ok,
            )
            .map(drop)
        })
    }
}

impl QueryPart {
    fn narrow(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let narrowed = plan.transform_up(|node| {
            let scan = scan_in(&node).map(|(scan, _)| scan);
            match (node, scan) {
                (LogicalPlan::TableScan(mut node), Some(mut scan)) => {
                    scan.only = Some(self.splits.clone());
                    node.source = provider_as_source(Arc::new(scan));
                    Ok(Transformed::yes(LogicalPlan::TableScan(node)))
                }
                (node, _) => Ok(Transformed::no(node)),
            }
        });
        Ok(narrowed.map_err(engine_error)?.data)
    }
}
