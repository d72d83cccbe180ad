//! Creating, dropping and emptying tables.

use howdah_core::{Error, Result, ResultExt, human_bytes};
use howdah_hive::{Afterwards, Insert, Inserted, Partition, Storage, Table, retire_files};

use super::{hbase, insert};
use crate::{
    bind::Binder,
    session::{Outcome, Session},
    syntax::{
        ast::{CreateTable, Name},
        storage_named, unsupported,
    },
};

pub fn create_table(session: &mut Session<'_>, create: &CreateTable) -> Result<Outcome> {
    let (name, stores) = (session.qualify(&create.name)?, &session.context.stores);
    let exists = || Error::usage(format!("the table {name} already exists"));
    if session.catalog.has_table(&name)? {
        return if create.if_absent {
            Ok(Outcome::new(format_args!("{name} exists")))
        } else {
            Err(exists())
        };
    }
    let default_storage = || {
        let conf = &session.settings.conf;
        conf.get("hive.default.fileformat.managed")
            .filter(|format| !create.external && !format.eq_ignore_ascii_case("none"))
            .or(conf.get("hive.default.fileformat"))
            .map_or(Ok(Storage::Text), |format| storage_named(format))
    };
    let storage = create.storage.map_or_else(default_storage, Ok)?;
    let folder = match &create.location {
        _ if storage == Storage::Hbase => None,
        Some(location) => Some(stores.resolve_on_default_fs(location)?),
        None => Some(
            session.catalog.default_location(
                stores,
                session
                    .settings
                    .conf
                    .get("hive.metastore.warehouse.dir")
                    .map(String::as_str),
                &name,
            )?,
        ),
    };
    let relation = create
        .query
        .as_ref()
        .map(|query| Binder::new(session).bind(query))
        .transpose()?;
    if relation.is_some()
        && (!create.columns.is_empty()
            || !create.partition_columns.is_empty()
            || storage == Storage::Hbase)
    {
        return Err(
            unsupported("CREATE TABLE AS with columns, partitions or HBase")
                .remedy("Create the table, then INSERT"),
        );
    }
    let columns = relation
        .as_ref()
        .map_or_else(|| create.columns.clone(), |relation| relation.columns());
    let mut table = Table {
        partition_columns: create.partition_columns.clone(),
        location: folder.as_ref().map(ToString::to_string),
        external: create.external,
        serde_properties: create.serde_properties.clone(),
        properties: create.properties.clone(),
        ..Table::new(name.clone(), columns, storage)
    };
    if table.is_transactional() {
        // A metastore would know of no write to it, and so read its folders as empty.
        if create.location.is_none() || session.catalog.metastore().is_some() {
            return Err(unsupported("creating a transactional table").remedy("Create it in Hive"));
        }
        // Its files are Hive's, so DROP leaves them.
        table.external = true;
    }
    let resolved = table.clone().resolved(stores).context(&name)?;
    table.columns.clone_from(&resolved.columns);
    if storage == Storage::Hbase {
        hbase::create(session, &resolved).context(&name)?;
    }
    let mut outcome = Outcome::new(format_args!("created {name}"));
    match (relation, folder) {
        // The rows come first, so that a failure leaves no empty table behind.
        (Some(relation), _) => {
            Insert::check(&resolved).context(&name)?;
            outcome = insert::into_files(session, &resolved, &relation, Some(&[]))?;
        }
        (None, Some(folder)) if !session.is_rehearsal && !folder.exists()? => {
            folder.make_folder()?
        }
        _ => {}
    }
    if session.catalog.create_table(&table)? {
        Ok(outcome)
    } else {
        Err(exists())
    }
}

pub fn drop_table(session: &mut Session<'_>, name: &Name, if_present: bool) -> Result<Outcome> {
    let name = session.qualify(name)?;
    // Hive ignores a missing table unless it is told not to.
    let ignores_absence = if_present
        || session
            .settings
            .is_true("hive.exec.drop.ignorenonexistent", true);
    let table = match session.catalog.find_table(&name)? {
        Some(table) => table,
        None if ignores_absence => {
            return Ok(Outcome::new(format_args!("there is no table {name}")));
        }
        None => session.catalog.table(&name)?,
    };
    let summary = format!("dropped {name}");
    let outcome = match table.storage {
        _ if table.external => Outcome::new(summary),
        Storage::Hbase => hbase::drop(session, &table)
            .map(|()| Outcome::new(summary))
            .context(&name)?,
        _ => retire(session, &table, Afterwards::Dropped, &summary)?,
    };
    session.catalog.drop_table(&name)?;
    Ok(outcome)
}

pub fn truncate(session: &Session<'_>, name: &Name) -> Result<Outcome> {
    let table = session.table(name)?;
    if table.external || table.storage == Storage::Hbase {
        return Err(Error::usage(format!(
            "{} is external or in HBase, and cannot be truncated",
            table.name
        )));
    }
    let summary = format!("truncated {}", table.name);
    retire(session, &table, Afterwards::Empty, &summary)
}

/// MSCK REPAIR. Without a metastore there is nothing to do, as partitions are found as they are read.
pub fn repair(session: &Session<'_>, name: &Name) -> Result<Outcome> {
    let table = session.table(name)?;
    let name = &table.name;
    if session.catalog.metastore().is_none() {
        return Ok(Outcome::new(format_args!(
            "the partitions of {name} are its folders"
        )));
    }
    table.check_not_transactional().context(name)?;
    if session.is_rehearsal {
        return Ok(Outcome::new(format_args!(
            "adds the new folders of {name} as partitions"
        )));
    }
    let added = Partition::repair(&session.context.stores, &table)?;
    Ok(Outcome::new(format_args!(
        "added {added} partitions to {name}"
    )))
}

fn retire(
    session: &Session<'_>,
    table: &Table,
    afterwards: Afterwards,
    summary: &str,
) -> Result<Outcome> {
    table.check_not_transactional().context(&table.name)?;
    if session.is_rehearsal {
        return Ok(Outcome::new(summary));
    }
    let Inserted {
        files_retired,
        held_bytes,
        ..
    } = retire_files(session.context, table, afterwards, summary)?;
    Ok(Outcome {
        held_bytes,
        ..Outcome::new(format_args!(
            "{summary}; {files_retired} files retired, {} held",
            human_bytes(held_bytes)
        ))
    })
}
