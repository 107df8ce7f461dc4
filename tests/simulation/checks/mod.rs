//! Judges every turn of a seed by what the harnesses, tools, store and vault really saw.

mod coverage;
mod endings;
mod health;
mod liveness;
mod moves;
mod rules;
mod safety;
mod story;

pub(crate) use coverage::{Coverage, PATHS};
use health::Health;
use story::Story;

use crate::world::World;

pub(crate) async fn check(world: &World) {
    let shared = &world.shared;
    let (stories, pauses) = {
        let record = shared.get();
        let stories: Vec<_> = record.turns.values().map(|it| Story::new(it, &shared.ground, &record.setups)).collect();
        assert_eq!(record.violations, [""; 0]);
        for (label, effect) in &record.effects {
            let runs = stories.iter().filter(|story| label.starts_with(&story.turn.request.prompt));
            let runs = runs.map(|story| format!("\n{story}"));
            assert!(effect.runs <= 1 + effect.meant_again, "{label} happened too often{}", runs.collect::<String>());
        }
        (stories, record.pauses.clone())
    };
    let health = Health { stories: &stories, pauses: &pauses };
    for story in &stories {
        let history = world.gateway(0).session(&story.turn.request.session).history().await.unwrap();
        safety::check(story, &stories, &history);
        coverage::count(story, shared);
        if story.result.resumed {
            endings::check_resumed(story, &stories);
        } else if !story.result.replayed {
            moves::check(story, &health);
            liveness::check(story, &health, shared);
            endings::check(story, &stories);
        }
    }
    moves::check_first_keys(&health, shared);
}
