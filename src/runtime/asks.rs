//! A request's own settings, which hold for every candidate alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Error;
use crate::{
    config::{Generation, ToolChoice},
    host::ToolSet,
    plan::{OutputSchema, TurnPolicy, TypeCheck},
};

/// An unfinished turn stores it, so its serde form is part of the stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Asks {
    pub(super) generation: Generation,
    /// As JSON text, which unlike a value can be nested to any depth in what is stored.
    pub(super) schema: Option<String>,
    /// A resumed turn has only the schema.
    #[serde(skip)]
    pub(super) type_check: Option<TypeCheck>,
}

impl Asks {
    /// These, with each setting that `later` has in its place.
    pub(super) fn and(mut self, later: Option<&Self>) -> Self {
        later.iter().for_each(|later| self.generation.overlay(&later.generation));
        match later.filter(|later| later.schema.is_some()) {
            Some(later) => Self { generation: self.generation, ..later.clone() },
            None => self,
        }
    }

    /// Has the policy hold every model to these in place of any earlier ones, and tell it so.
    pub(super) fn bind(&self, policy: &mut TurnPolicy, tools: &ToolSet) -> Result<(), Error> {
        self.generation.check().map_err(|fault| Error::InvalidRequest(fault.into()))?;
        let earlier = usize::from(policy.output.is_some()) + usize::from(policy.forces_a_call());
        policy.prompt_layers.truncate(policy.prompt_layers.len().saturating_sub(earlier));
        policy.tool_choice = self.generation.tool_choice.clone().map(|choice| match choice {
            ToolChoice::Named(name) => ToolChoice::Named(
                tools.specs().find(|spec| spec.own_name() == name).map_or(name, |it| it.name().into()),
            ),
            other => other,
        });
        // Not every model can be forced to call a tool, and no program can.
        let must_call = match &policy.tool_choice {
            Some(ToolChoice::Named(name)) => Some(format!("the tool {name}, if you are offered it")),
            Some(ToolChoice::Any) => Some("one of your tools, if you are offered any".into()),
            _ => None,
        };
        let first_step = |tool| format!("Before you answer the user's latest request, begin by calling {tool}.");
        policy.prompt_layers.extend(must_call.map(|tool| first_step(tool).into()));
        if let Some(text) = &self.schema {
            let (bytes, limit) = (text.len(), policy.limits.prompt_bytes);
            if bytes > limit {
                return Err(Error::PromptTooLarge { bytes, limit });
            }
            let schema =
                serde_json::from_str::<Value>(text).map_err(|error| format!("its schema cannot be read: {error}"));
            let output = schema.and_then(|schema| OutputSchema::new(&schema, self.type_check));
            let output = output.map_err(|why| Error::InvalidRequest(format!("the output cannot be checked: {why}")))?;
            policy.prompt_layers.push(output.instructions().into());
            policy.output = Some(Arc::new(output));
        }
        Ok(())
    }
}
