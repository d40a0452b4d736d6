//! The tables of runs. Each row holds an object as JSON, and what it is looked up by.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, TransactionBehavior, params};
use tekrun_engine::Run;

use super::row::{self, Row};
use crate::Error;

/// The version of the tables, and of the folders beside them.
const FORMAT: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        parent TEXT,
        session TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        done INTEGER NOT NULL,
        changed INTEGER NOT NULL, -- milliseconds since 1970
        object TEXT NOT NULL
    ) STRICT;
    CREATE INDEX runs_by_parent ON runs (parent);
    CREATE INDEX runs_by_name ON runs (name);
    CREATE INDEX runs_by_session ON runs (session);
    CREATE INDEX unfinished_runs ON runs (session) WHERE NOT done;
    CREATE TABLE pipelines (
        run TEXT NOT NULL,
        part INTEGER NOT NULL, -- 0 for that of the spec, 1 for that of the status
        pipeline TEXT NOT NULL,
        PRIMARY KEY (run, part)
    ) STRICT;
    CREATE TRIGGER pipelines_go_with_their_run AFTER DELETE ON runs BEGIN
        DELETE FROM pipelines WHERE run = old.uid;
    END;
";

/// Selects the UID in `?1` and those of all its descendants.
pub(super) const FAMILY: &str = "
    WITH RECURSIVE family (uid) AS (
        SELECT ?1 UNION SELECT runs.uid FROM runs JOIN family ON runs.parent = family.uid
    ) SELECT uid FROM family";

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A run that no other started, as far as pruning needs it.
pub(super) struct Root {
    pub(super) uid: String,
    pub(super) session: String,
    pub(super) changed: Timestamp,
}

#[derive(Debug)]
pub(super) struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
}

/// Whether other processes may use the database meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Shared,
    /// SQLite then needs no file for shared memory, and so can read on a full disk.
    Exclusive,
}

fn connect(path: &PathBuf, access: Access) -> Result<(Connection, u32), Failure> {
    // SQLite does not wait for the lock that a switch to its write-ahead log needs.
    let setup = File::create(path.with_extension("lock"))?;
    setup.lock()?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(60))?;
    if access == Access::Exclusive {
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    }
    let mut format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction()?;
        transaction.execute_batch(SCHEMA)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
        format = FORMAT;
    }
    // A power cut may lose the last changes, but cannot damage the store.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    Ok((connection, format))
}

fn failed(path: PathBuf, error: Failure) -> Error {
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Error::DamagedStore(path),
        _ => Error::Store { path, error },
    }
}

impl Database {
    pub(super) fn open(path: PathBuf, access: Access) -> Result<Self, Error> {
        match connect(&path, access) {
            Ok((connection, FORMAT)) => Ok(Self { path, connection: Mutex::new(connection) }),
            Ok((_, format)) => Err(Error::NewerFormat { path, format }),
            Err(error) => Err(failed(path, error)),
        }
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let mut connection = self.connection.lock();
        work(&mut connection).map_err(|error| failed(self.path.clone(), error))
    }

    fn select<T, All: FromIterator<T>>(
        &self,
        query: &str,
        params: impl Params,
        read: impl Fn(&rusqlite::Row<'_>) -> Result<T, Failure>,
    ) -> Result<All, Error> {
        self.with(|connection| connection.prepare(query)?.query_and_then(params, read)?.collect())
    }

    /// Writes all of the rows or none.
    pub(super) fn put(&self, rows: &[Row]) -> Result<(), Error> {
        const UPSERT: &str = "
            INSERT INTO runs (uid, parent, session, kind, name, done, changed, object)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
            ON CONFLICT (uid) DO UPDATE SET done = ?6, changed = ?7, object = ?8";
        const HAS_PIPELINE: &str = "SELECT 1 FROM pipelines WHERE run = ?1 AND part = ?2";
        self.with(|connection| {
            let now = Timestamp::now().as_millisecond();
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Row { uid, parent, session, kind, name, done, object, pipelines } in rows {
                let (kind, object) = (kind.to_string(), object.as_ref().map_err(String::as_str)?);
                let values = params![uid, parent, session, kind, name, done, now, object];
                transaction.prepare_cached(UPSERT)?.execute(values)?;
                for (part, pipeline) in (0..).zip(pipelines).filter(|(_, it)| it.is_some()) {
                    if !transaction.prepare_cached(HAS_PIPELINE)?.exists(params![uid, part])? {
                        let values = params![uid, part, serde_json::to_string(pipeline)?];
                        transaction.execute("INSERT INTO pipelines VALUES (?1, ?2, ?3)", values)?;
                    }
                }
            }
            Ok(transaction.commit()?)
        })
    }

    /// `filter` is what follows `WHERE`; users' text goes in `params`. A run that cannot be read
    /// is given as one that has failed for that reason, so that it hides no other.
    pub(super) fn runs(&self, filter: &str, params: impl Params) -> Result<Vec<Run>, Error> {
        let [written, resolved] = [0, 1].map(|part| {
            format!("SELECT pipeline FROM pipelines WHERE run = uid AND part = {part}")
        });
        let columns = format!("kind, name, uid, changed, object, ({written}), ({resolved})");
        self.select(&format!("SELECT {columns} FROM runs WHERE {filter}"), params, |found| {
            let text = |column| found.get_ref(column)?.as_str().map_err(Failure::from);
            let (kind, part) = (text(0)?, |column| found.get_ref(column)?.as_str_or_null().map_err(Failure::from));
            let read = || Ok::<_, Failure>(row::read(kind, text(4)?, [part(5)?, part(6)?])?);
            read().or_else(|cause| {
                let message = format!(
                    "its record in {} cannot be read: {cause}\n`tekrun prune` removes it like any other run",
                    self.path.display()
                );
                let changed = Timestamp::from_millisecond(found.get(3)?)?;
                Ok(row::damaged(kind, text(1)?, text(2)?, message, changed))
            })
        })
    }

    /// The UIDs, and the names of top-level runs, that start so, each with its newest run's UID.
    pub(super) fn starting_with(&self, prefix: &str) -> Result<BTreeMap<String, String>, Error> {
        const QUERY: &str = "
            SELECT uid, uid, id FROM runs WHERE substr(uid, 1, length(?1)) = ?1
            UNION ALL
            SELECT name, uid, id FROM runs WHERE substr(name, 1, length(?1)) = ?1 AND parent IS NULL
            ORDER BY id";
        self.select(QUERY, [prefix], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub(super) fn session_of(&self, uid: &str) -> Result<Option<String>, Error> {
        const QUERY: &str = "SELECT session FROM runs WHERE uid = ?1";
        self.with(|connection| {
            Ok(connection.query_one(QUERY, [uid], |row| row.get(0)).optional()?)
        })
    }

    pub(super) fn unfinished_sessions(&self) -> Result<Vec<String>, Error> {
        self.select("SELECT DISTINCT session FROM runs WHERE NOT done", [], |row| Ok(row.get(0)?))
    }

    pub(super) fn last_change(&self, session: &str) -> Result<Timestamp, Error> {
        const QUERY: &str = "SELECT coalesce(max(changed), 0) FROM runs WHERE session = ?1";
        self.with(|connection| {
            let milliseconds = connection.query_one(QUERY, [session], |row| row.get(0))?;
            Ok(Timestamp::from_millisecond(milliseconds)?)
        })
    }

    /// Newest first.
    pub(super) fn roots(&self) -> Result<Vec<Root>, Error> {
        const QUERY: &str =
            "SELECT uid, session, changed FROM runs WHERE parent IS NULL ORDER BY id DESC";
        self.select(QUERY, [], |row| {
            let changed = Timestamp::from_millisecond(row.get(2)?)?;
            Ok(Root { uid: row.get(0)?, session: row.get(1)?, changed })
        })
    }

    pub(super) fn family_uids(&self, uid: &str) -> Result<Vec<String>, Error> {
        self.select(FAMILY, [uid], |row| Ok(row.get(0)?))
    }

    pub(super) fn delete_family(&self, uid: &str) -> Result<(), Error> {
        let statement = format!("DELETE FROM runs WHERE uid IN ({FAMILY})");
        self.with(|connection| Ok(connection.execute(&statement, [uid]).map(drop)?))
    }
}
