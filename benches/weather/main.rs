//! Providers in bad weather, met by remount on default settings and by a bare client. `docs/testing.md` has
//! the method.
//!
//! `cargo bench --profile dev --bench weather -- [--short | --wider] [--seed=N] [WORD...]`
//!
//! Words keep the scenes whose row has them all. It exits with 1 if a target is missed.

mod bare;
mod gateways;
mod measure;
mod providers;
mod scene;
mod scenes;
mod store;

use std::process::ExitCode;

use remount::HostError;

use self::{
    measure::{Figure, Run},
    scene::Scene,
};

fn main() -> Result<ExitCode, HostError> {
    let (mut scenes, mut seed, mut words, mut is_asked_for) = (scenes::table(false), 1, Vec::new(), false);
    for argument in std::env::args().skip(1) {
        match argument.split_once('=').unwrap_or((&argument, "")) {
            // `cargo bench` passes this, and `cargo test --all-targets` does not.
            ("--bench", "") => is_asked_for = true,
            ("--short", "") => scenes = scenes::table(true),
            ("--wider", "") => scenes = scenes::wider(),
            ("--seed", number) => seed = number.parse()?,
            _ => words.push(argument),
        }
    }
    if !is_asked_for {
        println!("skipped: run it with `cargo bench`");
        return Ok(ExitCode::SUCCESS);
    }
    scenes.retain(|scene| words.iter().all(|word| scene.to_string().contains(word)));
    if scenes.is_empty() {
        return Err(format!("no scene has {words:?}").into());
    }

    println!("| Scene | Load | Measure | remount | Bare | Target |\n|---|---|---|--:|--:|--:|");
    let mut missed = 0;
    for scene in scenes {
        let scene = Scene { seed, ..scene };
        let (ours, bare) = (on_paused_time(gateways::run(&scene))?, on_paused_time(bare::run(&scene))?);
        let figures: Vec<_> = scene.targets.iter().map(|target| target.read(&scene, &ours, &bare)).collect();
        let cell = |part: fn(&Figure) -> &str| figures.iter().map(part).collect::<Vec<_>>().join(", ");
        let cells = [cell(|it| it.name), cell(|it| &it.ours), cell(|it| &it.bare), cell(|it| &it.limit)];
        println!("| {scene} | {} |", cells.join(" | "));
        missed += figures.iter().filter(|figure| figure.is_missed).count();
    }
    println!("\n{missed} targets missed");
    Ok(if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn on_paused_time(side: impl Future<Output = Result<Run, HostError>>) -> Result<Run, HostError> {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?.block_on(side)
}
