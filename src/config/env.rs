use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Bound, sync::Arc};

/// The environment variables that remount may read. It reads no others.
///
/// ```
/// use remount::config::Env;
///
/// let env = Env::from_iter([("OPENAI_API_KEY", "sk-example"), ("EMPTY", "")]);
/// assert_eq!((env.get("OPENAI_API_KEY"), env.get("EMPTY")), (Some("sk-example"), None));
/// assert!(!format!("{env:?}").contains("sk-example"));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Env(Arc<BTreeMap<String, String>>);

impl Env {
    /// A copy of this process's environment, without the variables that are not Unicode.
    pub fn process() -> Self {
        let variables = std::env::vars_os();
        variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
    }

    /// The value of `name`, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&*fold_case(name)).map(String::as_str)
    }

    #[cfg(any(feature = "aws", feature = "gcp"))]
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn starting_with(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &str)> {
        let later = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        later.map(|(name, value)| (name.as_str(), value.as_str())).take_while(move |(name, _)| name.starts_with(prefix))
    }

    /// Sets a variable that has no value yet.
    pub(super) fn fill(&mut self, name: &str, value: String) {
        if !value.is_empty() {
            Arc::make_mut(&mut self.0).entry(fold_case(name).into_owned()).or_insert(value);
        }
    }

    /// Replaces each `${NAME}` and unescapes each `$${NAME}`. `None` if the values come to more than `budget`.
    pub(super) fn expand(&self, template: &str, budget: &mut usize) -> Option<Expansion> {
        let mut expansion = Expansion::default();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once("${") {
            let (name, tail) = after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len()));
            let Some(tail) = tail.strip_prefix('}').filter(|_| is_variable_name(name)) else {
                expansion.text.extend([before, "${"]);
                rest = after;
                continue;
            };
            rest = tail;
            if let Some(before) = before.strip_suffix('$') {
                expansion.text.extend([before, "${", name, "}"]);
            } else if let Some(value) = self.get(name) {
                *budget = budget.checked_sub(value.len())?;
                expansion.text.extend([before, value]);
                expansion.used.push(name.to_owned());
            } else {
                expansion.text.extend([before, "${", name, "}"]);
                expansion.unset.get_or_insert_with(|| name.to_owned());
            }
        }
        expansion.text.push_str(rest);
        Some(expansion)
    }
}

/// A later pair replaces an earlier one of the same name.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (fold_case(&name.into()).into_owned(), value.into()));
        let mut variables: BTreeMap<String, String> = pairs.collect();
        variables.retain(|_, value| !value.is_empty());
        Self(Arc::new(variables))
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Env ")?;
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Default)]
pub(super) struct Expansion {
    pub(super) text: String,
    /// The variables whose values are in the text.
    pub(super) used: Vec<String>,
    /// The first variable that had no value. Such references stay in the text.
    pub(super) unset: Option<String>,
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'
}

/// Windows ignores the case of a variable's name.
fn fold_case(name: &str) -> Cow<'_, str> {
    if cfg!(windows) { name.to_ascii_uppercase().into() } else { name.into() }
}
