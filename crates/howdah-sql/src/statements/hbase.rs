//! Statements on tables that are stored by the HBase handler.

use howdah_core::{Error, Result};
use howdah_hbase::{
    Duplicates, GenerateOptions, Generator, Mapping, Output, Properties, TableName,
};
use howdah_hive::Table;

use super::{insert::drain, parts};
use crate::{
    bind::Relation,
    session::{Outcome, Session},
    syntax::ast::{self, Body},
};

pub fn describe(table: &Table) -> Result<(TableName, Mapping)> {
    if !table.partition_columns.is_empty() {
        return Err(Error::usage("an HBase table cannot be partitioned"));
    }
    let name = TableName::for_hive_table(
        &table.name.database,
        &table.name.table,
        &table.serde_properties,
        &table.properties,
    )?;
    Ok((
        name,
        Mapping::new(&table.schema(), &table.all_properties())?,
    ))
}

/// With no HBase configured, the table exists in the catalogue alone, which is enough for HFiles.
pub fn create(session: &Session<'_>, table: &Table) -> Result<()> {
    let (name, mapping) = describe(table)?;
    match session.cluster()?.filter(|_| !session.is_rehearsal) {
        Some(cluster) if table.external => cluster.attach(&name, &mapping),
        Some(cluster) => cluster.create_for(&name, &mapping),
        None => Ok(()),
    }
}

pub fn drop(session: &Session<'_>, table: &Table) -> Result<()> {
    let (name, _) = describe(table)?;
    session
        .cluster()?
        .filter(|_| !session.is_rehearsal)
        .map_or(Ok(()), |cluster| cluster.drop_own_table(&name))
}

/// The generator sorts the rows and collapses identical ones, so the query need not.
pub fn without_ordering(
    session: &Session<'_>,
    table: &Table,
    statement: &ast::Insert,
) -> Result<ast::Query> {
    let mut query = statement.query.clone();
    let policy = GenerateOptions::from_settings(&settings(session, table))?.duplicates;
    let order_picks_a_winner = matches!(policy, Duplicates::First | Duplicates::Last);
    if query.limit.is_none() {
        if !order_picks_a_winner {
            query.order.clear();
        }
        if let (Body::Select(select), []) = (&mut query.body, &query.order[..]) {
            select.distinct = false;
        }
    }
    Ok(query)
}

fn settings(session: &Session<'_>, table: &Table) -> Properties {
    let mut settings = table.all_properties();
    settings.extend(session.settings.conf.clone());
    settings
}

pub fn insert(session: &Session<'_>, table: &Table, relation: &Relation) -> Result<Outcome> {
    let (name, mapping) = describe(table)?;
    let settings = settings(session, table);
    let (output, options, cluster) = (
        Output::from_settings(&settings)?,
        GenerateOptions::from_settings(&settings)?,
        session.cluster()?,
    );
    if matches!(output, Output::Table) && cluster.is_none() {
        return Err(howdah_hbase::not_configured());
    }
    let is_divided = !session.context.engine.is_threads();
    if is_divided {
        parts::check(&relation.plan)?;
    }
    if session.is_rehearsal {
        return Ok(Outcome::new(format_args!("writes HFiles for {name}")));
    }
    let generator = Generator::begin(
        session.context,
        mapping,
        &name,
        cluster.as_ref(),
        &output,
        options,
    )?;
    let memory = session.context.memory.usable() as usize / 6;
    let parts = is_divided.then(|| parts::divide(session, table, relation));
    let runs = match parts.transpose()?.flatten() {
        Some(parts) => generator.sort(parts)?,
        None => drain(
            session,
            table,
            relation,
            memory,
            |index, count| generator.sorter(index, count),
            |sorter, batch| sorter.push(batch),
            |sorter| sorter.finish(),
        )?,
    };
    let generated = generator.finish(runs)?;
    Ok(Outcome {
        rows: generated.rows,
        files: generated.files as usize,
        held_bytes: generated.held_bytes,
        ..Outcome::new(&generated)
    })
}
