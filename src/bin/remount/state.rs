//! Finds and opens the store.

use std::path::{Path, PathBuf};

use remount::{RuntimeBuilder, Secret, store::SqliteStore};

use crate::{
    args::path_in,
    exit::{Error, Result},
};

const DATABASE: &str = "remount.sqlite";
const HARNESS_HOMES: &str = "harnesses";

pub(crate) enum State {
    Folder(PathBuf),
    /// The URL may hold a password.
    Postgres(Secret),
    /// So may this one.
    Redis(Secret),
    /// Nothing was named, and there is no home folder.
    Nowhere,
}

impl State {
    pub(crate) fn locate(flag: Option<PathBuf>) -> Result<Self> {
        let Some(named) = flag.or_else(|| path_in("REMOUNT_STATE")) else {
            return Ok(usual_folder().map_or(Self::Nowhere, Self::Folder));
        };
        let text = named.to_string_lossy();
        match text.split_once("://").map(|(scheme, _)| scheme) {
            None => Ok(Self::Folder(named)),
            Some("postgres" | "postgresql") => Ok(Self::Postgres(text.into_owned().into())),
            Some("redis" | "rediss") => Ok(Self::Redis(text.into_owned().into())),
            Some(_) => Err(Error::usage("--state must be a folder, or a postgres://, redis:// or rediss:// URL")),
        }
    }

    /// Gives the runtime this store, which is created if need be.
    pub(crate) async fn attach(&self, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        match self {
            Self::Folder(folder) => {
                let folder = std::path::absolute(folder).map_err(|error| cannot_open(folder, error))?;
                let file = folder.join(DATABASE);
                let store = SqliteStore::open(&file).await.map_err(|error| cannot_open(&file, error))?;
                Ok(builder.store(store).harness_home(folder.join(HARNESS_HOMES)))
            }
            Self::Postgres(url) => attach_postgres(url, builder).await,
            Self::Redis(url) => attach_redis(url, builder).await,
            Self::Nowhere => Err(Error::usage("there is no home folder to keep state in: pass --state")),
        }
    }

    /// As [`attach`](Self::attach), but state that does not exist yet is read as empty, and not created.
    pub(crate) async fn attach_existing(&self, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        match self {
            Self::Folder(folder) if matches!(folder.join(DATABASE).try_exists(), Ok(false)) => Ok(builder),
            Self::Nowhere => Ok(builder),
            _ => self.attach(builder).await,
        }
    }
}

fn usual_folder() -> Option<PathBuf> {
    let xdg = path_in("XDG_STATE_HOME").filter(|folder| folder.is_absolute());
    Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("remount"))
}

fn cannot_open(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot open the state in {}: {error}", path.display()))
}

#[cfg(feature = "postgres")]
async fn attach_postgres(url: &Secret, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let store = remount::store::PostgresStore::connect(url.expose()).await;
    Ok(builder.store(store.map_err(|error| Error::failed(format!("cannot open the state in PostgreSQL: {error}")))?))
}

#[cfg(not(feature = "postgres"))]
async fn attach_postgres(_: &Secret, _: RuntimeBuilder) -> Result<RuntimeBuilder> {
    Err(Error::usage(
        "this remount was built without PostgreSQL: install it with `--features cli,postgres`, or name a folder",
    ))
}

#[cfg(feature = "redis")]
async fn attach_redis(url: &Secret, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let store = remount::store::RedisStore::connect(url.expose()).await;
    Ok(builder.store(store.map_err(|error| Error::failed(format!("cannot open the state in Redis: {error}")))?))
}

#[cfg(not(feature = "redis"))]
async fn attach_redis(_: &Secret, _: RuntimeBuilder) -> Result<RuntimeBuilder> {
    Err(Error::usage("this remount was built without Redis: install it with `--features cli,redis`, or name a folder"))
}
