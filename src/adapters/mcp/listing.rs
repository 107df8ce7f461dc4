//! A server's list of tools, read page by page and within bounds.

use std::collections::HashSet;

use rmcp::model::ServerResult;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::McpSettings;

const MOST_PAGES: usize = 1000;
const MOST_LISTED: usize = 10_000;
/// Past these, the filtered tools would crowd out the conversation, and the turn would fail for them.
const MOST_OFFERED: usize = 512;
const MOST_OFFERED_BYTES: usize = 1 << 20;
const LARGEST_TOOL_BYTES: usize = 128 << 10;

#[derive(Default, PartialEq)]
pub(super) struct Listing {
    /// Those that pass the filter.
    pub(super) tools: Vec<Listed>,
    /// What is wrong with each of those that were left out for a fault.
    pub(super) faults: Vec<String>,
    /// The exclusions that have named a tool.
    exclusions_met: HashSet<String>,
    pages: usize,
    listed: usize,
    bytes: usize,
}

/// One tool. `rmcp`'s own type would lose a whole page to one odd entry.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed {
    pub(super) name: String,
    pub(super) title: Option<String>,
    pub(super) description: Option<String>,
    input_schema: Option<Value>,
    pub(super) annotations: Option<Hints>,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hints {
    pub(super) read_only_hint: Option<bool>,
    pub(super) idempotent_hint: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Value>,
    next_cursor: Option<String>,
}

impl Listing {
    /// Returns the cursor of the next page, if there is one.
    pub(super) fn add_page(&mut self, page: ServerResult, settings: &McpSettings) -> Result<Option<String>, String> {
        let page = serde_json::to_value(page).and_then(serde_json::from_value::<Page>);
        let page = page.map_err(|_| "its answer to tools/list is no list of tools")?;
        (self.pages, self.listed) = (self.pages + 1, self.listed + page.tools.len());
        if self.pages > MOST_PAGES || self.listed > MOST_LISTED {
            return Err(format!("its list does not end within {MOST_PAGES} pages and {MOST_LISTED} tools"));
        }
        page.tools.into_iter().for_each(|tool| self.add(tool, settings));
        if self.tools.len() + self.faults.len() > MOST_OFFERED || self.bytes > MOST_OFFERED_BYTES {
            return Err(format!(
                "it has over {MOST_OFFERED} tools, or over 1 MiB of them; choose some with toolFilter"
            ));
        }
        Ok(page.next_cursor.filter(|cursor| !cursor.is_empty()))
    }

    pub(super) fn is_filtered_away(&self) -> bool {
        self.listed > 0 && self.tools.is_empty() && self.faults.is_empty()
    }

    /// Whether this exclusion is a name that no tool has, so that the tool it meant may still be offered.
    pub(super) fn misses(&self, exclusion: &str) -> bool {
        !exclusion.contains('*') && !self.exclusions_met.contains(exclusion)
    }

    fn add(&mut self, tool: Value, settings: &McpSettings) {
        let name = tool["name"].as_str().unwrap_or_default();
        if !settings.offers(name) {
            self.exclusions_met.extend(settings.exclude.iter().filter(|it| settings.matches(it, name)).cloned());
            return;
        }
        let name: String = name.chars().take(128).collect();
        let size = |key| tool.get(key).map_or(0, |part| part.to_string().len());
        let bytes: usize = ["name", "title", "description", "inputSchema"].into_iter().map(size).sum();
        match serde_json::from_value::<Listed>(tool) {
            Ok(_) if bytes > LARGEST_TOOL_BYTES => self.faults.push(format!("{name:?} is larger than 128 KiB")),
            // Pages overlap if the list changes between them.
            Ok(tool) if self.tools.iter().any(|known| known.name == tool.name) => {}
            Ok(tool) if self.tools.len() <= MOST_OFFERED => {
                self.bytes += bytes;
                self.tools.push(tool);
            }
            Ok(_) => {}
            Err(_) => self.faults.push(format!("{name:?} is not described as MCP requires")),
        }
    }
}

impl Listed {
    pub(super) fn schema(&self) -> Value {
        let mut schema = self.input_schema.clone().unwrap_or_else(|| json!({}));
        // Some servers leave this out for a tool without arguments, and providers insist on it.
        if let Value::Object(keywords) = &mut schema {
            keywords.entry("type").or_insert_with(|| "object".into());
        }
        schema
    }
}
