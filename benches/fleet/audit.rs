//! Compares the stored transcripts with what the clients were told and what the tools did.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use remount::{Message, Role};

use crate::{
    Checks, Outcome,
    clients::{Acknowledged, Clients, Ledger},
    orphans::Orphan,
    world::{self, World},
};

pub(crate) async fn check(
    clients: &Clients,
    ledger: &Ledger,
    orphans: &[Orphan],
    world: &World,
    checks: &mut Checks,
) -> Outcome<()> {
    let errands = (0..clients.turns).map(|turn| clients.errand(turn));
    let errands = Vec::from_iter(errands.chain(orphans.iter().map(|orphan| orphan.errand.clone())));
    let mut transcripts = HashMap::new();
    for errand in &errands {
        if let Entry::Vacant(entry) = transcripts.entry(&errand.session) {
            let mut messages = errand.transcript(&clients.addresses).await?;
            messages.retain(|message| !message.is_interrupted());
            entry.insert(messages);
        }
    }
    let stored = || transcripts.values().flatten();
    let effects = world.effects();

    let answered: HashMap<_, _> = ledger.acknowledged.iter().map(|it| (it.turn, it.is_in_doubt)).collect();
    let unanswered = (0..clients.turns).filter(|turn| !answered.contains_key(turn));
    let unanswered = unanswered.map(|turn| errands[turn].prompt.to_string());
    checks.that("every turn ends with an answer, or as outcome_unknown", unanswered);
    let in_doubt = answered.values().filter(|is_in_doubt| **is_in_doubt).count();
    println!("         {} turns succeeded, and {in_doubt} ended as outcome_unknown", answered.len() - in_doubt);

    let repeated = effects.iter().filter(|(_, runs)| **runs > 1);
    checks.that("no tool runs twice", repeated.map(|(prompt, runs)| format!("{prompt}: {runs} runs")));
    checks.that("no call runs without its approval", world.unapproved().iter().map(ToString::to_string));

    let journalled: HashSet<_> =
        stored().flat_map(Message::calls).filter_map(|call| call.arguments["prompt"].as_str()).collect();
    let unrecorded = effects.keys().map(ToString::to_string).filter(|prompt| !journalled.contains(prompt.as_str()));
    checks.that("every tool run is in the journal", unrecorded);

    let mut copies = HashMap::new();
    for message in stored().filter(|message| message.role() == Role::User) {
        *copies.entry(message.text().into_owned()).or_insert(0) += 1;
    }
    let counts = errands.iter().map(|it| it.prompt.to_string()).map(|text| (copies.get(&text).unwrap_or(&0), text));
    let wrong = counts.filter(|(count, _)| **count != 1).map(|(count, prompt)| format!("{prompt}: {count} times"));
    checks.that("every prompt is stored once", wrong);

    let mut first_answers = HashMap::new();
    let lost = ledger.acknowledged.iter().filter_map(|Acknowledged { turn, is_in_doubt, messages }| {
        let errand = &errands[*turn];
        let (prompt, transcript) = (&errand.prompt, &transcripts[&errand.session]);
        // A retried turn's prompt stays where its first try stored it.
        let answer = messages.get(1..).unwrap_or_default();
        if !answer.last().is_some_and(|reply| reply.text().ends_with(&format!(" {prompt}"))) {
            Some(format!("{prompt} was not what its turn answered"))
        } else if !transcript.windows(answer.len()).any(|stretch| stretch == answer) {
            Some(format!("{prompt} is not stored as it was answered"))
        } else if *first_answers.entry(turn).or_insert((answer, is_in_doubt)) != (answer, is_in_doubt) {
            Some(format!("{prompt} got two different answers"))
        } else if *is_in_doubt {
            (!errand.has_effect()).then(|| format!("{prompt} is in doubt, and had no call to run"))
        } else {
            (errand.has_effect() && !effects.contains_key(prompt)).then(|| format!("{prompt} had no effect"))
        }
    });
    checks.that("no acknowledged turn is lost", Vec::from_iter(lost));

    checks.that("no session's turns interleave", transcripts.values().filter_map(|messages| interleaving(messages)));
    Ok(())
}

/// Each turn's messages must lie together, and each reply must have seen exactly the replies before it.
fn interleaving(transcript: &[Message]) -> Option<String> {
    let mut seen = HashSet::new();
    let mut turns = transcript.chunk_by(|one, next| one.turn() == next.turn()).map(|messages| messages[0].turn());
    if let Some(turn) = turns.find(|turn| !seen.insert(*turn)) {
        return Some(format!("another turn wrote in the middle of {turn:?}"));
    }
    let replies = transcript.iter().filter(|message| message.role() == Role::Assistant).map(Message::text);
    let mut replies = replies.filter(|text| !text.is_empty()).enumerate();
    let (position, text) = replies.find(|(position, text)| !text.starts_with(&world::reply("", *position)))?;
    Some(format!("{text:?} is stored after {position} replies"))
}
