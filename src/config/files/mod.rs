//! Configuration as text and on disk.

mod dotenv;
mod include;
mod syntax;
mod text;

use std::path::{Path, PathBuf};

pub use syntax::Format;
pub(super) use text::read_text;

use super::{Config, ConfigError, Env, Loader, loading::Loading};

impl Loader {
    /// As [`Config::load`].
    pub fn load(&self, path: impl AsRef<Path>, env: &Env) -> Result<Config, ConfigError> {
        let path = path.as_ref();
        self.load_file(path, env).map_err(|error| error.in_file(Some(path)))
    }

    /// As [`Config::parse`].
    pub fn parse(&self, text: &str, format: Format, env: &Env) -> Result<Config, ConfigError> {
        let document = self.parse_node(text, format, None, 0)?;
        self.compile(document, Loading::new(self.max_bytes, env, PathBuf::new()))
    }

    fn load_file(&self, path: &Path, env: &Env) -> Result<Config, ConfigError> {
        let text = read_text(path, self.max_bytes)?;
        let folder = std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned()));
        let folder = folder.unwrap_or_default();
        let mut loading = Loading::new(self.max_bytes, env, folder.clone());
        let dotenv = folder.join(".env");
        if let Err(error) = loading.env.fill_from_file(&dotenv, |_| true) {
            loading.findings.warn(dotenv.display().to_string(), error.cause(), "repair or remove the file");
        }
        let env = loading.env.clone();
        let assemble = |findings: &mut _| include::assemble(self, path, &text, &folder, &env, findings);
        self.compile(assemble(&mut loading.findings)?, loading).map_err(|error| {
            // Compiling has used the document up, and copying it beforehand would slow every load.
            let unplaced = error.path().filter(|_| error.file().is_none() && text.contains("$include"));
            let file =
                unplaced.and_then(|key| assemble(&mut Default::default()).ok()?.file_of("", key).map(Path::to_owned));
            error.in_file(file.as_deref())
        })
    }
}
