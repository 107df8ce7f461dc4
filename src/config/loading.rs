use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use super::{
    ConfigError, Env,
    env::Expansion,
    known_secrets::KnownSecrets,
    node::{Kind, Node},
    raw,
    report::{Findings, abridged, child},
    secret_names::looks_secret,
};

/// The state of one load.
#[derive(Default)]
pub(super) struct Loading {
    pub(super) env: Env,
    pub(super) findings: Findings,
    pub(super) secrets: KnownSecrets,
    /// The section `secrets`.
    pub(super) secret_sources: raw::Secrets,
    /// The content of each secret provider's file, or why it has none.
    #[cfg(feature = "config-files")]
    pub(super) secret_files: BTreeMap<String, Result<serde_json::Value, String>>,
    pub(super) set_aside: Vec<Node>,
    /// The variables that providers' settings need and that are not set, by the setting's path.
    unset: BTreeMap<String, String>,
    /// The paths of the nulls that were passed over in lists.
    pub(super) null_items: HashSet<String>,
    /// What relative paths start from.
    folder: PathBuf,
    /// How many more bytes variables and secret files may add.
    pub(super) budget: usize,
}

impl Loading {
    pub(super) fn new(budget: usize, env: &Env, folder: PathBuf) -> Self {
        Self { env: env.clone(), folder, budget, ..Self::default() }
    }

    pub(super) fn expand(&mut self, template: &str) -> Result<Expansion, ConfigError> {
        self.env.expand(template, &mut self.budget).ok_or_else(Self::overdrawn)
    }

    /// Notes a variable that is not set, if the lack concerns only one provider or row. Says whether it does.
    pub(super) fn confine_unset(&mut self, name: &str, path: &str) -> bool {
        let is_confined = path.strip_prefix("models.").unwrap_or(path).starts_with("providers");
        self.unset.extend(is_confined.then(|| (path.to_owned(), name.to_owned())));
        is_confined
    }

    /// Forgets those under `parent`, and tells of the first.
    pub(super) fn take_unset(&mut self, parent: &str) -> Option<String> {
        let under = self.unset.range(format!("{parent}.")..format!("{parent}/"));
        let paths: Vec<_> = under.map(|(path, _)| path.clone()).collect();
        let lacks = paths.iter().filter_map(|path| Some(unset(&self.unset.remove(path)?, path)));
        lacks.reduce(|first, _| first)
    }

    pub(super) fn overdrawn() -> ConfigError {
        ConfigError::new("variables and secrets expand the configuration past its size limit")
    }

    /// Resolves `~`, and a path that is relative to the configuration file.
    pub(super) fn path(&self, written: &str) -> PathBuf {
        let home = self.env.get("HOME").or(self.env.get("USERPROFILE"));
        match (Path::new(written).strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.folder.join(written),
        }
    }

    /// Takes in `env.NAME` and `env.vars.NAME`. The rest of the section, such as `shellEnv`, is the host's.
    pub(super) fn adopt_variables(&mut self, section: Node, path: &str) -> Result<(), ConfigError> {
        let tagged = |path: &str| ConfigError::new(format!("this is {}", Kind::Tagged.describe())).at(path);
        let fields = match section.kind {
            Kind::Object(fields) => fields,
            Kind::Tagged => return Err(tagged(path)),
            _ => return Ok(()),
        };
        for (name, node) in *fields {
            let template = match node.kind {
                Kind::Text(text) => text,
                Kind::Number(number) => number.to_string(),
                Kind::Bool(value) => value.to_string(),
                Kind::Object(_) if name == "vars" => {
                    self.adopt_variables(node, "env.vars")?;
                    continue;
                }
                Kind::Tagged => return Err(tagged(&child(path, &name))),
                _ => continue,
            };
            let expansion = self.expand(&template).map_err(|error| error.at(&child(path, &name)))?;
            if expansion.unset.is_none() {
                if looks_secret(&name) {
                    self.secrets.remember(&expansion.text);
                }
                self.env.fill(&name, expansion.text);
            }
        }
        Ok(())
    }
}

pub(super) fn unset(name: &str, path: &str) -> String {
    format!("{path} needs the variable {}, which is not set", abridged(name))
}
