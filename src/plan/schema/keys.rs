//! Anthropic refuses a request if one argument of one tool has a name such as `$filter` or `ids[]`.

use serde_json::Value;

use super::walk::Schema;
use crate::vocabulary::Fingerprint;

const LONGEST: usize = 64;

/// The arguments that are shown under another name, each as that name and its own.
#[derive(Debug, Default)]
pub(crate) struct Renamed(Vec<(String, String)>);

impl Renamed {
    pub(super) fn among(root: &Schema) -> Self {
        let Some(Value::Object(properties)) = root.get("properties") else { return Self::default() };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let mut renamed = Vec::<(String, String)>::new();
        for own in properties.keys().filter(|own| !(1..=LONGEST).contains(&own.len()) || !own.chars().all(is_plain)) {
            let mut shown = own.replace(|c| !is_plain(c), "_");
            let is_taken = properties.contains_key(&shown) || renamed.iter().any(|(earlier, _)| *earlier == shown);
            if is_taken || !(1..=LONGEST).contains(&shown.len()) {
                let [a, b, c, d, ..] = Fingerprint::of([own.as_str()]).to_bytes();
                shown = format!("{shown:.55}_{:08x}", u32::from_be_bytes([a, b, c, d]));
            }
            renamed.push((shown, own.clone()));
        }
        Self(renamed)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn apply(&self, root: &mut Schema) {
        let shown = |name: &str| self.0.iter().find(|(_, own)| own == name).map(|(shown, _)| shown.clone());
        if let Some(Value::Object(properties)) = root.get_mut("properties") {
            let written = std::mem::take(properties).into_iter();
            *properties = written.map(|(name, schema)| (shown(&name).unwrap_or(name), schema)).collect();
        }
        for name in root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(shown) = name.as_str().and_then(shown) {
                *name = shown.into();
            }
        }
    }

    /// Gives a call's arguments their own names again.
    pub(crate) fn restore(&self, arguments: &mut Value) {
        let Value::Object(arguments) = arguments else { return };
        for (shown, own) in &self.0 {
            if !arguments.contains_key(own)
                && let Some(value) = arguments.remove(shown)
            {
                arguments.insert(own.clone(), value);
            }
        }
    }
}
