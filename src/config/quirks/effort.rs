//! The thinking levels that a model has. A table knows them best; the name tells of the rest.

use super::vendor::{COHERE, DEEPSEEK, GOOGLE, GROQ, MISTRAL, Vendor, XAI};
use crate::config::{models::Effort, settings::Thinking};

/// A model refuses a word that it lacks, and a turn keeps its level through every fallback, so each
/// level becomes the nearest word that the model has, or of two the higher.
pub(super) fn nearest(efforts: &[Effort], level: Thinking) -> Option<Effort> {
    let wanted = match level {
        Thinking::Off => return efforts.contains(&Effort::None).then_some(Effort::None),
        Thinking::Minimal => Effort::Minimal,
        Thinking::Low => Effort::Low,
        Thinking::Medium => Effort::Medium,
        Thinking::High => Effort::High,
        Thinking::XHigh => Effort::XHigh,
    };
    let thinking = efforts.iter().rev().copied().filter(|effort| *effort != Effort::None);
    thinking.min_by_key(|effort| (*effort as u8).abs_diff(wanted as u8))
}

pub(super) fn is_taken(vendor: &Vendor<'_>) -> bool {
    if vendor.is_at(XAI) {
        // Grok 4.20 is older than Grok 4.3.
        let is_recent = vendor.version("grok").is_some_and(|version| version >= (4, 3) && version != (4, 20));
        return is_recent || vendor.model_has(&["grok-3-mini"]);
    }
    !vendor.is_at(GROQ) || vendor.model_has(&["gpt-oss"])
}

/// The words that are safe for a model whose levels no table lists.
pub(super) fn guess(vendor: &Vendor<'_>) -> Vec<Effort> {
    if vendor.is_at(MISTRAL) {
        return vec![Effort::High];
    }
    if vendor.is_at(COHERE) {
        return vec![Effort::None, Effort::High];
    }
    if vendor.is_at(GOOGLE) && vendor.model_has(&["gemma"]) {
        return vec![Effort::Minimal, Effort::High];
    }
    // OpenAI's largest models have no low level, and its chat models only one.
    if vendor.has_openai_model() && vendor.model_has(&["-pro"]) {
        return vec![Effort::High];
    }
    if vendor.has_openai_model() && vendor.model_has(&["-chat"]) {
        return vec![Effort::Medium];
    }
    if has_three_levels(vendor) {
        return vec![Effort::Low, Effort::High, Effort::Max];
    }
    let highest = (vendor.version("gpt-") >= Some((5, 2))).then_some(Effort::XHigh);
    let highest = highest.or(vendor.is_at(DEEPSEEK).then_some(Effort::Max));
    [Effort::Low, Effort::Medium, Effort::High].into_iter().chain(highest).collect()
}

/// Whether a model whose levels no table lists may refuse to be told not to think.
pub(super) fn may_have_to_think(vendor: &Vendor<'_>) -> bool {
    vendor.version("claude") >= Some((5, 5))
        || vendor.has_openai_model()
        || has_three_levels(vendor)
        || vendor.model_has(&["claude-fable", "claude-mythos"])
        || vendor.model_has(&["gpt-oss", "gemini", "grok", "minimax-m2", "kimi-k2.7", "deepseek-r1", "-thinking"])
}

fn has_three_levels(vendor: &Vendor<'_>) -> bool {
    vendor.version("glm-") >= Some((5, 3)) || vendor.has_kimi_from((3, 0))
}
