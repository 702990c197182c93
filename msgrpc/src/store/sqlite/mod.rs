//! The SQLite store. `file` opens and checks the database, `tables` holds each operation's SQL, and
//! `worker` is the thread that runs them and commits them in groups.

mod file;
mod tables;
mod worker;

use std::fmt;
use std::path::Path;

use self::tables::Found;
use self::worker::{Mode, Worker};
use super::{Claim, Claimed, CommandId, Entry, Record, Store, StoreError};

/// Keeps outcomes and owner generations in an SQLite file, which the processes of one host can share.
///
/// Every change is synced to disk before it is reported. The file must be on a local file system, and
/// SQLite keeps two more beside it, ending in `-wal` and `-shm`. Leases and expiry follow the host's clock.
/// Clones share one connection, which runs on a thread of its own.
///
/// ```no_run
/// # async fn open() -> Result<(), msgrpc::store::StoreError> {
/// let store = msgrpc::store::SqliteStore::open("/var/lib/plant/outcomes.db").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    worker: Worker,
}

impl SqliteStore {
    /// Opens the file, or creates it in a folder that exists.
    ///
    /// # Errors
    ///
    /// The file cannot be written, is not a msgrpc store, or is in a newer format. It is left unchanged.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Ok(Self { worker: Worker::start(path.as_ref().into()).await? })
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.worker.path()).finish()
    }
}

impl Store for SqliteStore {
    async fn look_up(&self, command: &CommandId) -> Result<Option<Entry>, StoreError> {
        let command = *command;
        match self.worker.run(Mode::Read, move |tables| tables.find(&command)).await? {
            // Only a lapsed claim needs the write lock, to be marked before anyone is told.
            Some(Found { lapsed: true, .. }) => {
                self.worker.run(Mode::Write, move |tables| tables.look_up(&command)).await
            }
            found => Ok(found.map(|found| found.entry)),
        }
    }

    async fn claim(&self, claim: &Claim) -> Result<Claimed, StoreError> {
        let claim = claim.clone();
        self.worker.run(Mode::Write, move |tables| tables.claim(&claim)).await
    }

    async fn renew(&self, claims: &[Claim]) -> Result<(), StoreError> {
        let claims = claims.to_vec();
        self.worker
            .run(Mode::Settle, move |tables| claims.iter().try_for_each(|claim| tables.renew(claim)))
            .await
    }

    async fn release(&self, claim: &Claim) -> Result<(), StoreError> {
        let claim = claim.clone();
        self.worker.run(Mode::Settle, move |tables| tables.release(&claim)).await
    }

    async fn record(&self, claim: &Claim, record: Record) -> Result<(), StoreError> {
        let claim = claim.clone();
        self.worker.run(Mode::Settle, move |tables| tables.record(&claim, &record)).await
    }

    async fn owner(&self, instance: &str) -> Result<Option<String>, StoreError> {
        let instance = instance.to_owned();
        self.worker.run(Mode::Read, move |tables| tables.owner(&instance)).await
    }

    async fn set_owner(&self, instance: &str, generation: Option<&str>) -> Result<(), StoreError> {
        let (instance, generation) = (instance.to_owned(), generation.map(str::to_owned));
        self.worker.run(Mode::Write, move |tables| tables.set_owner(&instance, generation.as_deref())).await
    }

    async fn replace_owner(
        &self,
        instance: &str,
        expected: Option<&str>,
        generation: Option<&str>,
    ) -> Result<bool, StoreError> {
        let instance = instance.to_owned();
        let (expected, generation) = (expected.map(str::to_owned), generation.map(str::to_owned));
        let replace = move |tables: &tables::Tables| {
            let matches = tables.owner(&instance)? == expected;
            if matches {
                tables.set_owner(&instance, generation.as_deref())?;
            }
            Ok(matches)
        };
        self.worker.run(Mode::Write, replace).await
    }

    fn is_durable(&self) -> bool {
        true
    }
}

/// An error that does not yet name the file. `StoreError` cannot take this role, because a public
/// conversion from rusqlite's error would tie users to its version.
#[derive(Clone)]
enum Fault {
    Locked,
    Other(StoreError),
}

impl Fault {
    fn at(self, path: &Path) -> StoreError {
        let cause: &dyn fmt::Display = match &self {
            Self::Locked => &"another program keeps it locked; end that program's transaction",
            Self::Other(error) => error,
        };
        StoreError::new(format_args!("cannot use the SQLite store {path:?}: {cause}"))
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Other(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{CannotOpen, DatabaseBusy, NotADatabase};
        Self::Other(match error.sqlite_error_code() {
            Some(DatabaseBusy) => return Self::Locked,
            Some(NotADatabase) => super::stored::not_ours(),
            Some(CannotOpen) => {
                StoreError::new("it cannot be opened; name a file in an existing, writable folder")
            }
            _ => StoreError::new(error),
        })
    }
}
