use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    ConfigError, LoopDetection,
    legacy::FormerProvider,
    providers::{Providers, provider_id},
    raw::{self, ToolProfile},
    ref_syntax,
    report::{Findings, abridged, child},
};
use crate::vocabulary::{ModelRef, ProviderId, ToolSpec};

/// OpenClaw's name for the tools of all MCP servers.
pub(crate) const MCP_GROUP: &str = "bundle-mcp";

const GROUPS: &[(&str, &[&str])] = &[
    ("group:plugins", &[MCP_GROUP]),
    ("group:fs", &["read", "write", "edit", "apply_patch"]),
    ("group:runtime", &["exec", "process", "code_execution"]),
    ("group:web", &["web_search", "web_fetch", "x_search"]),
    ("group:memory", &["memory_search", "memory_get"]),
    ("group:sessions", &["sessions_*", "session_status", "subagents"]),
    ("group:messaging", &["message"]),
    ("group:ui", &["browser", "canvas"]),
    ("group:automation", &["cron", "gateway"]),
    ("group:agents", &["agents_list"]),
    ("group:nodes", &["nodes"]),
    ("group:media", &["image", "image_generate", "music_generate", "video_generate", "tts"]),
];

impl ToolProfile {
    fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Minimal => &["session_status"],
            Self::Coding => &[
                "group:fs",
                "group:runtime",
                "group:web",
                "group:sessions",
                "group:memory",
                "cron",
                "image",
                MCP_GROUP,
            ],
            Self::Messaging => {
                &["group:messaging", "sessions_list", "sessions_history", "sessions_send", "session_status", MCP_GROUP]
            }
            Self::Full => &["*"],
        }
    }
}

/// Which tools may run: the global, provider and agent layers. A tool must pass every layer.
///
/// An unfinished turn stores it, so its serde form is part of the stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ToolPolicy {
    scopes: Vec<Arc<Scope>>,
}

/// The layers that were written in one place. Each of them can refuse something.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    everywhere: Vec<Layer>,
    /// With the model, where a layer is for only one.
    by_provider: HashMap<ProviderId, Vec<(Option<String>, Layer)>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Layer {
    /// Only what one of these matches.
    Allow(Vec<Arc<Patterns>>),
    Deny(Arc<Patterns>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Patterns {
    names: HashSet<String>,
    globs: Vec<String>,
}

impl ToolPolicy {
    /// One layer that applies to every provider. An empty `allow` allows all.
    pub(crate) fn from_lists(allow: &[String], deny: &[String]) -> Self {
        Scope { everywhere: Layer::lists(allow, deny).collect(), ..Scope::default() }.into()
    }

    /// The layers of both.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self { scopes: self.scopes.iter().chain(&other.scopes).cloned().collect() }
    }

    pub(crate) fn allows(&self, model: &ModelRef, tool: &str) -> bool {
        self.scopes.is_empty() || {
            let tool = canonical(tool);
            self.layers(model).all(|layer| layer.admits(|list| list.matches(&tool)))
        }
    }

    /// As [`allows`](Self::allows), for a tool that a list may also know by the host's name for it, or by its group.
    pub(crate) fn allows_spec(&self, model: &ModelRef, spec: &ToolSpec) -> bool {
        self.layers(model).all(|layer| layer.admits(|list| list.matches_spec(spec)))
    }

    /// Whether any layer that applies to `model` could refuse a tool.
    pub(crate) fn restricts(&self, model: &ModelRef) -> bool {
        self.layers(model).next().is_some()
    }

    pub(super) fn restricts_every_model(&self) -> bool {
        self.scopes.iter().any(|scope| !scope.everywhere.is_empty())
    }

    fn layers<'a>(&'a self, model: &'a ModelRef) -> impl Iterator<Item = &'a Layer> {
        self.scopes.iter().flat_map(|scope| {
            let own = scope.by_provider.get(model.provider()).into_iter().flatten();
            let own = own.filter(|(id, _)| id.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(model.id())));
            scope.everywhere.iter().chain(own.map(|(_, layer)| layer))
        })
    }
}

impl From<Scope> for ToolPolicy {
    fn from(scope: Scope) -> Self {
        let is_empty = scope.everywhere.is_empty() && scope.by_provider.is_empty();
        Self { scopes: if is_empty { Vec::new() } else { vec![Arc::new(scope)] } }
    }
}

fn loop_detection(raw: raw::LoopDetection, outer: LoopDetection, path: &str) -> Result<LoopDetection, ConfigError> {
    // Every call has its result a first time.
    let count = |key, written: Option<usize>, outer| match written {
        Some(..2) => Err(ConfigError::new("expected 2 or more").at(&child(path, key))),
        written => Ok(written.unwrap_or(outer)),
    };
    Ok(LoopDetection {
        enabled: raw.enabled.unwrap_or(outer.enabled),
        warn_at: count("warnAt", raw.warn_at, outer.warn_at)?,
        stop_at: count("stopAt", raw.stop_at, outer.stop_at)?,
    })
}

/// A `tools` section, with those that it is written under.
#[derive(Clone, Default)]
pub(super) struct ToolSettings {
    profile: Option<ToolProfile>,
    also_allow: Vec<Arc<Patterns>>,
    rules: ToolPolicy,
    pub(super) subagents: ToolPolicy,
    pub(super) sandbox: SandboxRule,
    pub(super) native: Option<bool>,
    pub(super) loop_detection: LoopDetection,
}

/// What `tools.profile` and `alsoAllow` admit.
#[derive(Debug, Clone)]
pub(super) struct ProfileRule(Layer);

impl ProfileRule {
    pub(super) fn admits(&self, spec: &ToolSpec) -> bool {
        self.0.admits(|list| list.matches_spec(spec))
    }
}

/// `tools.sandbox.tools`: which tools of the configured MCP servers an agent with a sandbox gets.
#[derive(Debug, Clone, Default)]
pub(crate) struct SandboxRule {
    allow: Option<Arc<Patterns>>,
    deny: Vec<Arc<Patterns>>,
}

impl SandboxRule {
    /// What an inner section allows replaces what the outer one does. What either denies stays denied.
    fn with(&self, raw: raw::ToolRules) -> Self {
        let allow = [raw.allow, raw.also_allow].concat();
        Self {
            allow: (!allow.is_empty()).then(|| Arc::new(Patterns::new(&allow))).or_else(|| self.allow.clone()),
            deny: self.deny.iter().cloned().chain([Arc::new(Patterns::new(&raw.deny))]).collect(),
        }
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn allows_any(&self) -> bool {
        self.allow.is_some()
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn admits(&self, spec: &ToolSpec) -> bool {
        let matches = |list: &Arc<Patterns>| list.matches_spec(spec);
        self.allow.iter().any(matches) && !self.deny.iter().any(matches)
    }
}

impl ToolSettings {
    /// Adds an inner section. Its profile replaces the outer one; its lists apply as well as the outer ones.
    pub(super) fn with(
        &self,
        raw: raw::Tools,
        path: &str,
        providers: &Providers,
        aliases: &[&HashMap<String, String>],
        findings: &mut Findings,
    ) -> Result<Self, ConfigError> {
        let own = raw::ToolRules { profile: raw.profile, allow: raw.allow, also_allow: raw.also_allow, deny: raw.deny };
        check(&own, path, findings)?;
        let mut scope = Scope { everywhere: Layer::lists(&own.allow, &own.deny).collect(), ..Scope::default() };
        for (key, rules) in raw.by_provider {
            let layers = Layer::all(&rules, &child(&child(path, "byProvider"), &key), findings)?;
            let key = ref_syntax::entry_key(&key, providers).unwrap_or(key);
            for key in [key.as_str()].into_iter().chain(ref_syntax::behind_alias(&key, aliases, providers)) {
                let (provider, model) = key.split_once('/').unwrap_or((key, "*"));
                let model = Some(model.trim().to_owned()).filter(|model| model != "*");
                // A route is known by the provider behind its alias, and must not slip past rules for the alias.
                let former = FormerProvider::find(provider).filter(|former| !providers.has_endpoint(former.id));
                for provider in [provider].into_iter().chain(former.map(|former| former.current)) {
                    let rules = scope.by_provider.entry(providers.id(provider_id(provider))).or_default();
                    rules.extend(layers.iter().map(|layer| (model.clone(), layer.clone())));
                }
            }
        }
        let subagents = Layer::all(&raw.subagents.tools, &format!("{path}.subagents.tools"), findings)?;
        Ok(Self {
            profile: own.profile.or(self.profile),
            also_allow: self.also_allow.iter().cloned().chain([Patterns::allowing(&own.also_allow)]).collect(),
            rules: self.rules.and(&scope.into()),
            subagents: self.subagents.and(&Scope { everywhere: subagents, ..Scope::default() }.into()),
            sandbox: self.sandbox.with(raw.sandbox.tools),
            native: raw.native.or(self.native),
            loop_detection: loop_detection(raw.loop_detection, self.loop_detection, &child(path, "loopDetection"))?,
        })
    }

    pub(super) fn profile(&self) -> Option<ProfileRule> {
        Layer::profile(self.profile, self.also_allow.clone()).map(ProfileRule)
    }

    pub(super) fn policy(&self) -> ToolPolicy {
        let everywhere = self.profile().map(|ProfileRule(layer)| layer).into_iter().collect();
        self.rules.and(&Scope { everywhere, ..Scope::default() }.into())
    }
}

fn check(rules: &raw::ToolRules, path: &str, findings: &mut Findings) -> Result<(), ConfigError> {
    if !rules.allow.is_empty() && !rules.also_allow.is_empty() {
        let cause = "`allow` and `alsoAllow` cannot stand together; move the tools into `allow`";
        return Err(ConfigError::new(cause).at(&child(path, "alsoAllow")));
    }
    for (key, names) in [("allow", &rules.allow), ("alsoAllow", &rules.also_allow), ("deny", &rules.deny)] {
        for name in names.iter().map(|name| canonical(name)) {
            if name.starts_with("group:") && members(&name).is_none() {
                let message = format!("`{}` is not a known group, so it matches no tool", abridged(&name));
                findings.warn(child(path, key), message, "list the tools by name");
            }
        }
    }
    Ok(())
}

impl Layer {
    fn admits(&self, is_in: impl Fn(&Patterns) -> bool) -> bool {
        match self {
            Self::Allow(lists) => lists.iter().any(|list| is_in(list)),
            Self::Deny(list) => !is_in(list),
        }
    }

    fn all(rules: &raw::ToolRules, path: &str, findings: &mut Findings) -> Result<Vec<Self>, ConfigError> {
        check(rules, path, findings)?;
        let profile = Self::profile(rules.profile, vec![Patterns::allowing(&rules.also_allow)]);
        Ok(profile.into_iter().chain(Self::lists(&rules.allow, &rules.deny)).collect())
    }

    fn profile(profile: Option<ToolProfile>, mut lists: Vec<Arc<Patterns>>) -> Option<Self> {
        lists.push(Patterns::allowing(profile?.tools()));
        Self::allow(lists)
    }

    fn lists(allow: &[String], deny: &[String]) -> impl Iterator<Item = Self> {
        let allow = (!allow.is_empty()).then(|| Self::allow(vec![Patterns::allowing(allow)])).flatten();
        allow.into_iter().chain((!deny.is_empty()).then(|| Self::Deny(Arc::new(Patterns::new(deny)))))
    }

    fn allow(lists: Vec<Arc<Patterns>>) -> Option<Self> {
        let allows_all = lists.iter().any(|list| list.globs.first().is_some_and(|glob| glob == "*"));
        (!allows_all).then_some(Self::Allow(lists))
    }
}

impl Patterns {
    fn new(written: &[impl AsRef<str>]) -> Self {
        let mut patterns = Self::default();
        for entry in written {
            let entry = canonical(entry.as_ref());
            for name in members(&entry).unwrap_or(&[&entry]) {
                match *name {
                    "*" => return Self { globs: vec!["*".into()], ..Self::default() },
                    glob if glob.contains('*') => patterns.globs.push(glob.to_owned()),
                    name => {
                        patterns.names.insert(name.to_owned());
                    }
                }
            }
        }
        patterns
    }

    fn allowing(written: &[impl AsRef<str>]) -> Arc<Self> {
        let mut patterns = Self::new(written);
        if patterns.matches("write") {
            patterns.names.insert("apply_patch".into());
        }
        Arc::new(patterns)
    }

    fn matches_spec(&self, spec: &ToolSpec) -> bool {
        self.matches(&canonical(spec.name()))
            || spec.own_name() != spec.name() && self.matches(&canonical(spec.own_name()))
            || spec.group_name().is_some_and(|group| self.names.contains(&*canonical(group)))
    }

    fn matches(&self, tool: &str) -> bool {
        self.names.contains(tool) || self.globs.iter().any(|glob| glob_matches(glob, tool).is_some())
    }
}

fn members(group: &str) -> Option<&'static [&'static str]> {
    GROUPS.iter().find(|(name, _)| *name == group).map(|(_, members)| *members)
}

fn canonical(tool: &str) -> Cow<'_, str> {
    let tool = tool.trim();
    let tool = if tool.chars().any(char::is_uppercase) { tool.to_lowercase().into() } else { Cow::Borrowed(tool) };
    match &*tool {
        "bash" => "exec".into(),
        "apply-patch" => "apply_patch".into(),
        _ => tool,
    }
}

pub(super) fn glob_matches(glob: &str, text: &str) -> Option<()> {
    let mut pieces = glob.split('*');
    let middle = text.strip_prefix(pieces.next()?)?.strip_suffix(pieces.next_back()?)?;
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).map(drop)
}
