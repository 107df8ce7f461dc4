//! Tool calls: putting them together, and never running half a step.

use remount::{Reason, ToolCall, testing::Reply};
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test]
async fn runs_parallel_calls_and_sends_back_their_results() {
    for api in APIS {
        let calls = Reply::text("Noting.").with_call(ToolCall::new("", "note", json!({"n": 1})));
        let rig = Rig::new(api, [calls.with_call(ToolCall::new("", "note", json!({"n": 2}))), Reply::text("Done.")]);
        let result = rig.run().await;
        assert_eq!((answer(&result), result.token_usage.prompt), ("Done.", 200));
        let second = &rig.provider.requests()[1];
        assert_eq!((second.tool_names(), second.tool_calls()), (vec!["note", "photo"], vec!["note", "note"]));
        assert_eq!((second.user_texts(), second.assistant_texts()), (vec!["hi"], vec!["Noting."]));
        assert_eq!(second.tool_results(), [r#"noted {"n":1}"#, r#"noted {"n":2}"#]);
    }
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object() {
    for api in APIS {
        let rig = Rig::raw(api, call(api, 0, "") + &finish(api, "stop"));
        assert_eq!(answer(&rig.run().await), "Done.");
        assert_eq!(rig.runs(), [json!({})]);
    }
}

#[tokio::test]
async fn no_call_runs_unless_the_whole_step_arrived() {
    for api in APIS {
        let error = event(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
        for (rest, reason) in [
            (call(api, 1, "{\"n\":") + &finish(api, "stop"), Reason::MalformedOutput),
            (call(api, 1, "{\"n\":") + &finish(api, "length"), Reason::MalformedOutput),
            (call(api, 1, "") + &finish(api, "length"), Reason::MalformedOutput),
            (finish(api, "content_filter"), Reason::ContentPolicy),
            (error, Reason::Overloaded),
            (String::new(), Reason::StreamCut),
        ] {
            let rig = Rig::raw(api, call(api, 0, "{\"n\":1}") + &rest);
            failed(&rig.run().await, reason);
            assert!(rig.runs().is_empty(), "{api} {rest}");
        }
    }
}

#[tokio::test]
async fn matches_chat_fragments_as_servers_send_them() {
    /// The id, the index, the name and the arguments.
    type Fragment = (&'static str, Option<u8>, &'static str, &'static str);
    let (open, one, two) = ("{\"n\":", "{\"n\":1}", "{\"n\":2}");
    let habits: [(&str, &[Fragment]); 9] = [
        (
            "interleaved by index",
            &[
                ("a", Some(0), "note", open),
                ("b", Some(1), "note", open),
                ("", Some(0), "", "1}"),
                ("", Some(1), "", "2}"),
            ],
        ),
        (
            "interleaved by id",
            &[("a", None, "note", open), ("b", None, "note", open), ("a", None, "", "1}"), ("b", None, "", "2}")],
        ),
        (
            "last open call",
            &[("a", None, "note", open), ("", None, "", "1}"), ("b", None, "note", open), ("", None, "", "2}")],
        ),
        ("always index 0", &[("a", Some(0), "note", one), ("b", Some(0), "note", open), ("", Some(0), "", "2}")]),
        ("one id for all", &[("a", Some(0), "note", open), ("a", Some(1), "note", two), ("a", Some(0), "", "1}")]),
        ("a new id each time", &[("a", Some(0), "note", open), ("b", Some(0), "", "1}"), ("c", Some(1), "note", two)]),
        (
            "the name repeated",
            &[
                ("a", Some(0), "note", open),
                ("", Some(0), "note", "1}"),
                ("", Some(0), "note", ""),
                ("b", Some(1), "note", two),
            ],
        ),
        ("the name late", &[("a", Some(0), "", ""), ("", Some(0), "note", one), ("b", Some(1), "note", two)]),
        ("neither id nor index", &[("", None, "note", one), ("", None, "note", two)]),
    ];
    for (habit, fragments) in habits {
        let deltas = fragments.iter().map(|(id, index, name, arguments)| {
            delta(
                json!({"tool_calls": [{"id": id, "index": index, "function": {"name": name, "arguments": arguments}}]}),
            )
        });
        let rig = Rig::raw(CHAT, deltas.collect::<String>() + &finish(CHAT, "stop"));
        assert_eq!(answer(&rig.run().await), "Done.", "{habit}");
        assert_eq!(rig.runs(), [json!({"n": 1}), json!({"n": 2})], "{habit}");
    }
}

#[tokio::test]
async fn a_responses_call_runs_once_whichever_events_carry_it() {
    let item =
        json!({"type": "function_call", "id": "fc_0", "call_id": "call_0", "name": "note", "arguments": "{\"n\":1}"});
    let events = [
        call(RESPONSES, 0, "{\"n\":1}"),
        event(
            json!({"type": "response.function_call_arguments.done", "item_id": "fc_0", "arguments": item["arguments"]}),
        ),
        event(json!({"type": "response.output_item.done", "output_index": 0, "item": item})),
    ];
    for (chosen, in_output) in (0..8).flat_map(|chosen| [(chosen, true), (chosen, false)]) {
        if chosen & 0b101 == 0 && !in_output {
            continue;
        }
        let output: Vec<&Value> = in_output.then_some(&item).into_iter().collect();
        let stream: String = (0..3).filter(|at| chosen >> at & 1 == 1).map(|at| &*events[at]).collect();
        let rig =
            Rig::raw(RESPONSES, stream + &event(json!({"type": "response.completed", "response": {"output": output}})));
        assert_eq!(answer(&rig.run().await), "Done.", "{chosen:03b} {in_output}");
        assert_eq!(rig.runs(), [json!({"n": 1})], "{chosen:03b} {in_output}");
    }
}

#[tokio::test]
async fn a_tool_that_the_provider_runs_is_not_ours() {
    let block = json!({"type": "server_tool_use", "id": "srv_1", "name": "note", "input": {}});
    let stream = event(json!({"type": "content_block_start", "index": 0, "content_block": block}))
        + &event(json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}"}}))
        + &event(json!({"type": "content_block_stop", "index": 0}))
        + &says(MESSAGES, "Found.");
    let rig = Rig::raw(MESSAGES, stream);
    assert_eq!(answer(&rig.run().await), "Found.");
    assert!(rig.runs().is_empty());
}

/// A call whose arguments come in these pieces. Over chat, each piece may repeat the call's id or name.
fn in_pieces(api: &str, pieces: &[&str], (id, name): (&str, &str)) -> Rig {
    let more = |piece: &&str| match api {
        CHAT => delta(json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": piece}}]})),
        RESPONSES => {
            event(json!({"type": "response.function_call_arguments.delta", "item_id": "fc_0", "delta": piece}))
        }
        _ => event(json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": piece}})),
    };
    Rig::raw(api, call(api, 0, pieces[0]) + &pieces[1..].iter().map(more).collect::<String>() + &finish(api, "stop"))
}

#[tokio::test]
async fn arguments_that_come_again_are_read_as_meant() {
    let whole = r#"{"a":{"a":1},"n":2}"#;
    for pieces in [
        &["{}", whole][..],
        &["{}", &whole[..5], &whole[5..]],
        &[whole, whole],
        &[&whole[..5], &whole[5..], whole],
        &[&whole[..5], &whole[5..], &whole[..5], &whole[5..]],
        &[&whole[..1], &whole[..5], &whole[..12], whole],
        &["{}", &whole[..12], whole],
        &[&whole[..5], &whole[5..12], &whole[12..]],
    ] {
        let habits =
            [(CHAT, ("call_0", "note")), (CHAT, ("", "note"))].into_iter().chain(APIS.map(|api| (api, ("", ""))));
        for (api, repeated) in habits {
            let rig = in_pieces(api, pieces, repeated);
            assert_eq!(answer(&rig.run().await), "Done.", "{api} {pieces:?} {repeated:?}");
            assert_eq!(rig.runs(), [json!({"a": {"a": 1}, "n": 2})], "{api} {pieces:?} {repeated:?}");
        }
    }
}

#[tokio::test]
async fn arguments_that_are_cut_off_or_have_two_readings_never_run() {
    let one = r#"{"n":1}"#;
    for pieces in
        [&["{}", r#"{"n":"#][..], &[one, r#"{"n":"#], &[one, r#"{"n":2}"#], &[r#"{"a":"#, one], &[r#"{"n":{"n":1}"#]]
    {
        for api in APIS {
            let rig = in_pieces(api, pieces, ("", ""));
            rig.run().await;
            assert!(rig.runs().is_empty() && rig.provider.connections() > 0, "{api} {pieces:?}");
        }
    }
}

#[tokio::test]
async fn whole_arguments_that_are_not_json_go_back_to_the_model() {
    for arguments in [r#"{"n": -}"#, "{'n': 1}", r#"{"n": 1,}"#, r#"{"n":1}{"n":2}"#, r#"{"n":1} and so on"#, "x=1"] {
        for api in APIS {
            let rig = Rig::raw(api, call(api, 0, arguments) + &call(api, 1, r#"{"n":3}"#) + &finish(api, "stop"));
            assert_eq!(answer(&rig.run().await), "Done.", "{api} {arguments}");
            assert_eq!(rig.runs(), [json!({"n": 3})], "{api} {arguments}");
            assert!(rig.provider.requests()[1].tool_results()[0].contains("are not JSON"), "{api} {arguments}");
        }
    }
}

#[tokio::test]
async fn arguments_that_are_cut_off_fail_the_attempt() {
    for arguments in ["{", r#"{"n":1"#, r#"{"a":"}"#, r#"{"a":{"n":1}"#, r#"{"n":1}{"n":"#, "{'n': 'a"] {
        for api in APIS {
            let rig = Rig::raw(api, call(api, 0, arguments) + &finish(api, "stop"));
            assert!(failed(&rig.run().await, Reason::MalformedOutput).contains("cut off"), "{api} {arguments}");
        }
    }
}

#[tokio::test]
async fn a_call_without_a_name_goes_back_to_the_model() {
    for api in APIS {
        let rig = Rig::raw(api, call(api, 0, "{}").replace("note", "") + &finish(api, "stop"));
        assert_eq!(answer(&rig.run().await), "Done.", "{api}");
        let second = &rig.provider.requests()[1];
        assert_eq!(second.tool_calls(), ["unnamed"]);
        assert_eq!(second.tool_results(), ["The call names no tool. These are the tools: note, photo."]);
    }
}

#[tokio::test]
async fn a_call_in_the_start_of_claudes_message_runs() {
    let block = json!({"type": "tool_use", "id": "c", "name": "note", "input": {"n": 1}});
    let start = event(json!({"type": "message_start", "message": {"content": [block]}}));
    let rig = Rig::raw(MESSAGES, start + &event(json!({"type": "message_stop"})));
    assert_eq!((answer(&rig.run().await), rig.runs()), ("Done.", vec![json!({"n": 1})]));
}

async fn previews(rig: &Rig) -> Vec<(usize, String, String)> {
    let (mut turn, mut previews) = (rig.runtime().stream("hi").unwrap(), Vec::<(usize, String, String)>::new());
    while let Some(event) = turn.next().await {
        let remount::Event::ToolArguments(piece) = event else { continue };
        match previews.iter_mut().find(|(index, ..)| *index == piece.index) {
            Some((.., text)) => *text += &piece.delta,
            None => previews.push((piece.index, format!("{} {}", piece.call_id, piece.name), piece.delta.clone())),
        }
    }
    previews
}

#[tokio::test]
async fn arguments_are_previewed_as_they_arrive_on_every_api() {
    for api in APIS {
        let rig = Rig::raw(api, call(api, 0, r#"{"n":1}"#) + &call(api, 1, r#"{"n":2}"#) + &finish(api, "stop"));
        let expected = [(0, "call_0 note", r#"{"n":1}"#), (1, "call_1 note", r#"{"n":2}"#)];
        assert_eq!(previews(&rig).await, expected.map(|(at, call, text)| (at, call.into(), text.into())), "{api}");
    }
}

#[tokio::test]
async fn a_preview_repeats_nothing_and_shows_no_key_that_comes_in_pieces() {
    let streamed =
        |pieces: &[&str]| pieces.iter().map(|piece| call(CHAT, 0, piece)).collect::<String>() + &finish(CHAT, "stop");
    for pieces in
        [&[r#"{"n""#, r#"{"n":1"#, r#"{"n":1}"#][..], &["{}", r#"{"n":"#, "1}"], &[r#"{"n":1}"#, r#"{"n":1}"#]]
    {
        assert_eq!(previews(&Rig::raw(CHAT, streamed(pieces))).await[0].2, r#"{"n":1}"#, "{pieces:?}");
    }
    let rig =
        Rig::raw(CHAT, streamed(&[r#"{"key":"sk-sp"#, r#"lit-4711"}"#])).with_entry("apiKey", json!("sk-split-4711"));
    assert_eq!(previews(&rig).await[0].2, r#"{"key":"[redacted]"}"#);
}
