use remount::{
    Config, Reason, Runtime, Suppose,
    config::{Env, Format},
    testing::ScriptedHarness,
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_manuals_three_configurations_do_what_it_says() {
    let blocks =
        include_str!("../../docs/failover.md").split("```json5").skip(1).map(|rest| rest.split("```").next().unwrap());
    let env = Env::from_iter([("OPENAI_API_KEY", "sk-one"), ("ANTHROPIC_API_KEY", "sk-two")]);
    let mut routes = Vec::new();
    for text in blocks {
        let builder = Runtime::builder(Config::parse(text, Format::Json5, &env).unwrap());
        let runtime =
            builder.builtin(ScriptedHarness::new("pi", [])).harness(ScriptedHarness::new("codex", [])).build().unwrap();
        assert_eq!(runtime.warnings(), []);
        let all_fail = |target: &remount::Target| {
            Suppose::Failure(fail(if target.harness == "pi" { Reason::Billing } else { Reason::HarnessCrashed }))
        };
        let trace = runtime.dry_run("", all_fail).await.unwrap().result.debug_trace;
        routes.push(
            trace
                .iter()
                .map(|entry| format!("{}:{}", entry.model.provider(), entry.harness))
                .collect::<Vec<_>>()
                .join(" "),
        );
    }
    assert_eq!(
        routes,
        [
            "openai:codex openai:codex openai:pi anthropic:pi",
            "openai:codex",
            "openai:codex openai:codex openai:codex openai:pi"
        ]
    );
}

#[test]
fn the_guides_code_is_that_of_its_compiled_examples() {
    let examples = [include_str!("../../examples/first_turn.rs"), include_str!("../../examples/guide.rs")];
    let blocks = include_str!("../../docs/guide.md").split("```rust\n").skip(1);
    let blocks: Vec<_> = blocks.map(|rest| rest.split("```").next().unwrap()).collect();
    let strays: Vec<_> = blocks.iter().filter(|block| !examples.iter().any(|code| code.contains(**block))).collect();
    assert!(blocks.len() >= 7 && strays.is_empty(), "{strays:#?}");
}
