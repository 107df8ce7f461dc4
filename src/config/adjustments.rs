//! What gives way where a model refuses two settings together, and the trace's lines on it.
//!
//! Sampling from an agent's `params` gives way to thinking. A row's or provider's goes as written, so there the
//! thinking level gives way, if the model can stop.

use super::{
    Route,
    generation::ToolChoice,
    quirks::{Family, Wire},
    report::Warning,
    settings::Thinking,
};

impl Route {
    /// The thinking level for a turn that has this one.
    pub(crate) fn level(&self, of_turn: Option<Thinking>) -> Option<Thinking> {
        self.generation.level(of_turn).filter(|_| self.reasoning)
    }

    /// The level that the built-in asks for, beside the request's tools and params.
    pub(crate) fn sent_level(&self, of_turn: Option<Thinking>, has_tools: bool) -> Option<Thinking> {
        let level = self.quirks.level(self.level(of_turn), has_tools);
        let stops = self.written_sampler().is_some() && !self.samples_at(level) && self.can_stop_to_sample();
        if stops { Some(Thinking::Off) } else { level }
    }

    /// The agent's sampling params that the model refuses at this level.
    pub(crate) fn withheld_samplers(&self, level: Option<Thinking>) -> impl Iterator<Item = &'static str> {
        self.samplers().filter(move |(_, is_agents)| *is_agents && !self.samples_at(level)).map(|(name, _)| name)
    }

    /// A line on each setting that the built-in leaves out or changes in a turn of this thinking level.
    pub(crate) fn adjustments(&self, of_turn: Option<Thinking>, has_tools: impl FnOnce() -> bool) -> Vec<String> {
        let (mut lines, asked) = (self.adjustments.clone(), self.level(of_turn));
        if asked.is_none() && self.params.is_empty() {
            return lines;
        }
        let stops = self.quirks.level(asked, true) != asked && self.written_effort().is_none() && has_tools();
        let level = self.sent_level(of_turn, stops);
        if stops && asked.is_some() {
            lines.push("the thinking level is left out: over chat, this model refuses one beside tools".into());
        } else if let Some(name) = self.written_sampler().filter(|_| !stops && level != asked) {
            lines.push(format!("thinking is turned off: this model refuses it beside its row's or provider's {name}"));
        } else if asked.is_some() && self.thinks_as_it_will() {
            lines.push("the thinking level is left out: Bedrock has no field for it with this model".into());
        }
        let choice = self.params.get("tool_choice").and_then(ToolChoice::read);
        let forces = self.thinks_as_over_messages() && !self.quirks.thinks_adaptively && !self.samples_at(level);
        let choice = choice.filter(|choice| forces && choice.is_forced()).map(|_| "tool_choice");
        let refused = self.withheld_samplers(level).chain(choice);
        lines.extend(refused.map(|name| format!("{name} is left out: this model refuses it while it thinks")));
        lines
    }

    /// A warning if the row's or provider's own sampling costs the model its thinking, or will be refused.
    pub(super) fn refused_sampling(&self, of_turn: Option<Thinking>, path: &str) -> Option<Warning> {
        let (name, model) = (self.written_sampler()?, &self.model);
        let outcome = match self.samples_at(self.level(of_turn)) {
            true if !self.is_claude_without_sampling() => return None,
            false if self.can_stop_to_sample() => "so its thinking is turned off",
            _ => "although this model is known to refuse it",
        };
        let message = format!("`{name}` in the row or provider of {model} is sent as written, {outcome}");
        Some(Warning::new(path, message, "move it to the agent's `params`, which go only where a model takes them"))
    }

    /// The effort that `params` name themselves, which replaces the turn's.
    fn written_effort(&self) -> Option<&str> {
        self.params.get("reasoning_effort").or_else(|| self.params.get("reasoning")?.get("effort"))?.as_str()
    }

    /// The sampling params that thinking may rule out, and whether each is the agent's.
    fn samplers(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let agents = &self.generation;
        let samplers = [("temperature", agents.temperature.is_some()), ("top_p", agents.top_p.is_some())];
        let top_k = self.thinks_as_over_messages().then_some(("top_k", agents.top_k.is_some()));
        samplers.into_iter().chain(top_k).filter(|(name, _)| self.params.get(*name).is_some_and(|it| !it.is_null()))
    }

    /// The first of the row's or provider's own that a Claude or GPT refuses while it thinks. They take a plain 1.
    fn written_sampler(&self) -> Option<&'static str> {
        let is_plain = |name: &str| name != "top_k" && self.params.get(name).is_some_and(|value| *value == 1.0);
        let mut written = self.samplers().filter(|(name, is_agents)| !is_agents && !is_plain(name));
        written.next().filter(|_| self.quirks.effort_rules_out_sampling).map(|(name, _)| name)
    }

    fn samples_at(&self, level: Option<Thinking>) -> bool {
        if !self.thinks_as_over_messages() {
            return self.quirks.samples_at(self.written_effort().or_else(|| self.quirks.effort(level?)));
        }
        match self.params.get("thinking") {
            Some(written) => written["type"] != "enabled" && written["type"] != "adaptive",
            None => level <= Some(Thinking::Off),
        }
    }

    fn can_stop_to_sample(&self) -> bool {
        let is_written = self.written_effort().is_some() || self.params.contains_key("thinking");
        let can_stop = match self.quirks.family {
            Family::Claude => !self.is_claude_without_sampling(),
            _ => self.quirks.effort(Thinking::Off).is_some(),
        };
        self.reasoning && can_stop && !is_written
    }

    /// A relay that speaks chat may pass over sampling for such a model.
    fn is_claude_without_sampling(&self) -> bool {
        self.quirks.refuses_sampling && self.thinks_as_over_messages()
    }

    fn thinks_as_over_messages(&self) -> bool {
        let wire = Wire::of(&self.api);
        wire == Wire::Messages || wire == Wire::Bedrock && self.quirks.family == Family::Claude
    }

    fn thinks_as_it_will(&self) -> bool {
        self.quirks.family == Family::Other && Wire::of(&self.api) == Wire::Bedrock
    }
}
