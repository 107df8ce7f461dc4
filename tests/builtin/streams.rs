//! The same byte-level scenarios through each format.

use remount::{Event, Reason, TurnRequest, testing::Reply};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn streams_reasoning_text_and_usage() {
    for api in APIS {
        let rig = Rig::new(api, [Reply::text("There were 127.").with_reasoning("Count them.")]);
        let mut turn = rig.runtime().stream(TurnRequest::new("hi")).unwrap();
        let (mut texts, mut thoughts) = (Vec::new(), String::new());
        let result = loop {
            match turn.next().await.unwrap() {
                Event::Text(text) => texts.push(text),
                Event::Reasoning(text) => thoughts += &text,
                Event::End(result) => break result,
                _ => {}
            }
        };
        assert_eq!((texts.concat().as_str(), thoughts.as_str()), (answer(&result), "Count them."), "{api}");
        assert_eq!(answer(&result), "There were 127.", "{api}");
        let usage = result.token_usage;
        assert_eq!((usage.prompt, usage.cached, usage.completion), (100, 40, 10), "{api}");
    }
}

#[tokio::test]
async fn frames_on_bytes() {
    for api in APIS {
        for (line_end, piece) in [("\n", 1), ("\r\n", 1), ("\r", 1), ("\r\n", 7), ("\r", 4096)] {
            let stream = format!("\u{feff}{}: hello\n\n{}", text(api, "共发现"), says(api, " 127 次🙂"));
            let rig = Rig::new(api, [Reply::raw(200, stream.replace('\n', line_end)).in_pieces(piece)]);
            assert_eq!(answer(&rig.run().await), "共发现 127 次🙂", "{api} {line_end:?} {piece}");
        }
    }
}

#[tokio::test]
async fn a_chunk_that_resembles_the_last_is_still_read_whole() {
    let chunk = |content: &str| format!("data: {{\"choices\":[{{\"delta\":{{\"content\":{content}}}}}]}}\n\n");
    let contents = [
        r#""A""#,
        r#""\"B\"\n""#,
        "null",
        r#""C","reasoning_content":"Hm.""#,
        r#""D","reasoning_content":"Hm.""#,
        r#"[{"type":"text","text":"E"}]"#,
        r#""""#,
        r#""F"}},{"index":1,"delta":{"content":"another choice""#,
    ];
    let result = Rig::raw(CHAT, contents.map(chunk).concat() + &finish(CHAT, "stop")).run().await;
    assert_eq!((answer(&result), reasoning(&result).as_str()), ("A\"B\"\nCDEF", "Hm.Hm."));
    let broken = chunk(r#""A""#) + &chunk(r#""B"C""#) + &finish(CHAT, "stop");
    failed(&Rig::raw(CHAT, broken).run().await, Reason::MalformedOutput);
}

#[tokio::test]
async fn reads_a_last_event_that_has_no_line_end() {
    for api in APIS {
        assert_eq!(answer(&Rig::raw(api, says(api, "Yes.").trim_end()).run().await), "Yes.");
    }
}

#[tokio::test]
async fn skips_what_is_unfamiliar() {
    let noise = [
        "event: ping\ndata: still here\n\n",
        "data:\n\nretry: 5\nid: 7\nx-field: 1\n\n",
        "data: {\"type\":\"future.event\",\"delta\":[1],\"index\":\"x\"}\n\n",
        "data: {\"choices\":[],\"prompt_filter_results\":[],\"error\":null,\"base_resp\":{\"status_code\":0}}\n\n",
    ];
    for api in APIS {
        assert_eq!(answer(&Rig::raw(api, text(api, "A") + &noise.concat() + &says(api, "B")).run().await), "AB");
    }
}

#[tokio::test]
async fn fails_on_what_is_malformed() {
    for api in APIS {
        let wrong_type = text(api, "X").replace("\"X\"", "5");
        let broken = text(api, "X").replace("\"X\"", "\"X");
        let not_utf8 = text(api, "~").bytes().map(|byte| if byte == b'~' { 0xFF } else { byte }).collect();
        for frame in [wrong_type.into_bytes(), broken.into_bytes(), not_utf8, b"data: oops\n\n".to_vec()] {
            let stream = [text(api, "A").as_bytes(), &frame, says(api, "B").as_bytes()].concat();
            failed(&Rig::raw(api, stream).run().await, Reason::MalformedOutput);
        }
    }
}

#[tokio::test]
async fn an_unfinished_stream_is_cut_wherever_it_ends() {
    for api in APIS {
        failed(&Rig::new(api, [Reply::text("The answer is").cut()]).run().await, Reason::StreamCut);
        failed(&Rig::new(api, [Reply::text("The answer is").end_early()]).run().await, Reason::StreamCut);
        let stream = says(api, "马");
        let starts = (0..stream.trim_end().len()).map(|end| Reply::raw(200, &stream.as_bytes()[..end]));
        let mut rig = Rig::new(api, starts.clone());
        rig.config["failover"]["cooldownMs"] = json!([0]);
        let runtime = rig.runtime();
        for _ in starts {
            failed(&runtime.run(TurnRequest::new("hi")).await.unwrap(), Reason::StreamCut);
        }
    }
}

#[tokio::test]
async fn only_its_own_end_marker_ends_a_stream() {
    assert_eq!(answer(&Rig::raw(CHAT, text(CHAT, "A") + "data: [DONE]\n\n").run().await), "A");
    let stop = event(json!({"type": "message_stop"}));
    assert_eq!(answer(&Rig::raw(MESSAGES, text(MESSAGES, "A") + &stop).run().await), "A");
    for api in [RESPONSES, MESSAGES] {
        failed(&Rig::raw(api, text(api, "A") + "data: [DONE]\n\n").run().await, Reason::StreamCut);
    }
}

#[tokio::test]
async fn a_finished_stream_survives_whatever_follows() {
    let scenarios = APIS.into_iter().flat_map(|api| {
        let finished = || Reply::raw(200, says(api, "Yes."));
        let garbage = Reply::raw(200, says(api, "Yes.") + "data: {oops\n\n");
        [finished().cut(), finished().stall(), garbage].map(|reply| async move {
            assert_eq!(answer(&Rig::new(api, [reply]).run().await), "Yes.", "{api}");
        })
    });
    futures::future::join_all(scenarios).await;
}

#[tokio::test]
async fn the_wait_for_usage_is_no_stall() {
    let rig =
        Rig::new(CHAT, [Reply::raw(200, says(CHAT, "Yes.")).stall()]).with_entry("timeouts", json!({"idleMs": 100}));
    assert_eq!(answer(&rig.run().await), "Yes.");
}

#[tokio::test]
async fn frames_without_output_do_not_hold_a_stream_open() {
    for api in APIS {
        let flood = (text(api, "") + "data: {\"type\":\"future.event\"}\n\n: ping\n\n").repeat(20_000);
        for reply in [Reply::empty().stall(), Reply::raw(200, flood).in_pieces(4096).stall()] {
            let rig = Rig::new(api, [reply]).with_entry("timeouts", json!({"firstOutputMs": 100}));
            assert!(failed(&rig.run().await, Reason::Timeout).contains("no output"));
        }
    }
}

#[tokio::test]
async fn errors_inside_a_success_are_classified_on_every_protocol() {
    let limited = json!({"code": "rate_limit_exceeded", "message": "Rate limit reached. Try again in 2s."});
    let failed_response = json!({"type": "response.failed", "response": {"status": "failed", "error": limited}});
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let broke = json!({"choices": null, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}});
    let in_streams = [
        (event(json!({"error": limited})), Reason::RateLimit),
        (event(json!({"error": limited, "choices": [{"delta": {}, "finish_reason": "error"}]})), Reason::RateLimit),
        (event(failed_response), Reason::RateLimit),
        (event(overloaded.clone()), Reason::Overloaded),
        (format!("data: {overloaded}\n\n"), Reason::Overloaded),
        (format!("error: {limited}\n\n"), Reason::RateLimit),
        (format!("{overloaded:#}\n\ndata: [DONE]\n\n"), Reason::Overloaded),
        (event(broke.clone()), Reason::Billing),
        (broke.to_string(), Reason::Billing),
        (event(json!({"choices": null, "error_message": "The prompt is too long."})), Reason::ContextOverflow),
    ];
    for api in APIS {
        for (error, reason) in &in_streams {
            failed(&Rig::raw(api, error).run().await, *reason);
            failed(&Rig::raw(api, text(api, "A") + error).run().await, *reason);
        }
        let body =
            Reply::raw(200, json!({"error": limited}).to_string()).with_header("content-type", "text/event-stream");
        let result = Rig::new(api, [body]).run().await;
        assert_eq!((result.debug_trace[0].http_status, result.debug_trace[0].retry_after_ms), (Some(200), Some(2000)));
    }
}

#[tokio::test]
async fn a_success_that_is_no_reply_says_so() {
    for api in APIS {
        let page = Rig::raw(api, "<!doctype html>\n<title>Sign in</title>").run().await;
        assert!(failed(&page, Reason::MalformedOutput).contains("web page"));
        for other in ["{\"hello\":\"world\"}", "It works!"] {
            assert!(failed(&Rig::raw(api, other).run().await, Reason::MalformedOutput).contains(api));
        }
    }
}

#[tokio::test]
async fn finish_reasons_decide_the_outcome() {
    for api in APIS {
        failed(&Rig::raw(api, text(api, "Half") + &finish(api, "length")).run().await, Reason::OutputLimit);
        failed(&Rig::raw(api, text(api, "Half") + &finish(api, "content_filter")).run().await, Reason::ContentPolicy);
        failed(&Rig::new(api, [Reply::empty()]).run().await, Reason::Empty);
        failed(&Rig::new(api, [Reply::empty().with_reasoning("Hm.")]).run().await, Reason::ReasoningOnly);
    }
    failed(&Rig::raw(CHAT, text(CHAT, "Half") + &finish(CHAT, "error")).run().await, Reason::ServerError);
}

#[tokio::test]
async fn an_oversized_event_is_refused_before_it_ends() {
    let long = "x".repeat(5000);
    for api in APIS {
        for stream in [text(api, &long), format!("data: {long}"), "data: x\n".repeat(3000), "stray\n".repeat(3000)] {
            let rig = Rig::new(api, [Reply::raw(200, stream).in_pieces(700).stall()]).with_limit("eventBytes", 4096);
            assert!(failed(&rig.run().await, Reason::MalformedOutput).contains("eventBytes"));
        }
        let many = text(api, "ab").repeat(3000) + &finish(api, "stop");
        assert_eq!(answer(&Rig::raw(api, many).with_limit("eventBytes", 4096).run().await).len(), 6000);
    }
}

#[tokio::test]
async fn call_content_counts_towards_the_reply_limit() {
    for api in APIS {
        let rig =
            Rig::new(api, [Reply::raw(200, call(api, 0, &" ".repeat(5000))).stall()]).with_limit("replyBytes", 4096);
        assert!(failed(&rig.run().await, Reason::MalformedOutput).contains("replyBytes"));
    }
}
