//! Many HTTP chunks that arrive at once, as they do when a gateway is behind.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use remount::{Event, Part, Reason, Status};
use serde_json::json;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::TcpListener,
    runtime::Handle,
};

use crate::rig::*;

const HEAD: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const LAST_CHUNK: &str = "0\r\n\r\n";

fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

fn words(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("w{number} ")).collect()
}

fn chunks_of(words: &[String]) -> String {
    words.iter().map(|word| chunk(&text(CHAT, word))).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    ServeAgain,
    HangUp,
}

/// A server that answers each request with `reply` in one write.
async fn bursting(reply: String, then: Then) -> Rig {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (mut socket, reply) = (BufReader::new(socket), reply.clone());
            tokio::spawn(async move {
                while read_request(&mut socket).await.is_ok()
                    && socket.write_all(reply.as_bytes()).await.is_ok()
                    && then == Then::ServeAgain
                {}
            });
        }
    });
    Rig::new(CHAT, []).with_entry("baseUrl", json!(url))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_burst_reaches_its_own_turn_whole_and_in_few_events() {
    let words = words(500);
    let reply = [HEAD, &chunks_of(&words), &chunk(&finish(CHAT, "stop")), LAST_CHUNK].concat();
    let runtime = bursting(reply, Then::ServeAgain).await.runtime();
    let client = async || {
        for _ in 0..5 {
            let (mut turn, mut texts) = (runtime.stream("hi").unwrap(), Vec::new());
            while let Some(event) = turn.next().await {
                match event {
                    Event::Text(text) => texts.push(text),
                    Event::End(result) => assert_eq!(answer(&result), words.concat()),
                    _ => {}
                }
            }
            assert_eq!(texts.concat(), words.concat());
            assert!(texts.len() < words.len() / 5, "{} events", texts.len());
        }
    };
    join_all((0..8).map(|_| client())).await;
}

#[tokio::test]
async fn only_deltas_of_one_kind_are_joined_and_only_up_to_a_kibibyte() {
    let (thought, long) = (|text: &str| delta(json!({"reasoning_content": text})), "x".repeat(400));
    let call = |index: usize, arguments: &str| call(CHAT, index, arguments);
    let more = |index: usize, arguments: &str| {
        delta(json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}))
    };
    let says = |words: &str| text(CHAT, words);
    let prose = [thought("a"), thought("b"), says("c"), says("d"), thought("e"), says(&long), says(&long), says(&long)];
    let calls = [call(0, "{"), more(0, " "), call(1, "{"), more(1, "}"), more(0, "}")];
    let body: String = prose.iter().chain(&calls).map(|event| chunk(event)).collect();
    let rig = bursting([HEAD, &body, LAST_CHUNK].concat(), Then::HangUp).await;
    let (mut turn, mut seen) = (rig.runtime().stream("hi").unwrap(), Vec::new());
    while let Some(event) = turn.next().await {
        seen.extend(match event {
            Event::Reasoning(text) => Some(format!("thinks {text}")),
            Event::Text(text) => Some(format!("says {} bytes", text.len())),
            Event::ToolArguments(part) => Some(format!("call {}: {}", part.index, part.delta)),
            _ => None,
        });
    }
    let said = ["thinks ab", "says 2 bytes", "thinks e", "says 800 bytes", "says 400 bytes"];
    assert_eq!(seen, [&said[..], &["call 0: { ", "call 1: {}", "call 0: }"]].concat());
}

#[tokio::test]
async fn a_file_keeps_its_place_in_the_text() {
    let says = |part| chunk(&event(json!({"candidates": [{"content": {"parts": [part]}}]})));
    let (words, file) = (|text| says(json!({"text": text})), png());
    let image = says(json!({"inlineData": {"mimeType": file.mime_type(), "data": file.base64()}}));
    let end = chunk(&event(json!({"candidates": [{"finishReason": "STOP"}]})));
    let reply = [HEAD, &words("Before:"), &image, &words("After:"), &image, &end, LAST_CHUNK].concat();
    let result = bursting(reply, Then::HangUp).await.with_entry("api", json!("google-generative-ai")).run().await;
    let expected = [Part::Text("Before:".into()), Part::Media(png()), Part::Text("After:".into()), Part::Media(png())];
    assert_eq!(result.messages.last().unwrap().parts(), expected, "{result:?}");
}

#[tokio::test]
async fn a_flood_of_tiny_chunks_leaves_other_tasks_their_turns() {
    const CHUNKS: usize = 100_000;
    let reply = [HEAD, &chunk("\n").repeat(CHUNKS), &chunk(&says(CHAT, "Done.")), LAST_CHUNK].concat();
    let (rig, turns) = (bursting(reply, Then::HangUp).await, Arc::new(AtomicUsize::new(0)));
    let counted = turns.clone();
    tokio::spawn(async move {
        loop {
            counted.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
        }
    });
    assert_eq!(answer(&streamed(&rig.runtime()).await.result), "Done.");
    assert!(turns.load(Ordering::Relaxed) > CHUNKS / 500, "{turns:?}");
}

#[tokio::test]
async fn the_text_before_a_fault_reaches_the_host() {
    let error = event(json!({"error": {"message": "The engine is overloaded.", "type": "overloaded_error"}}));
    let late = chunk(&says(CHAT, "late")) + LAST_CHUNK;
    for (rest, reason) in [
        (chunk("data: {\"choices\":[}\n\n") + &late, Reason::MalformedOutput),
        (chunk(&error) + &late, Reason::Overloaded),
        ("no size\r\n".to_owned() + &late, Reason::StreamCut),
        (LAST_CHUNK.into(), Reason::StreamCut),
        (String::new(), Reason::StreamCut),
    ] {
        let rig = bursting([HEAD, &chunks_of(&words(5)), &rest].concat(), Then::HangUp).await;
        let Streamed { text, result, .. } = streamed(&rig.runtime()).await;
        assert_eq!(text, words(5).concat(), "{rest}");
        assert_eq!((result.status, result.debug_trace[0].reason), (Status::Partial, Some(reason)), "{rest}");
    }
}

#[tokio::test]
async fn what_has_arrived_does_not_wait_for_more() {
    let rig = bursting([HEAD, &chunks_of(&words(3)), "ff\r\ndata: {"].concat(), Then::ServeAgain).await;
    let (mut turn, mut seen) = (rig.runtime().stream("hi").unwrap(), String::new());
    while seen != words(3).concat() {
        match turn.next().await.unwrap() {
            Event::Text(text) => seen += &text,
            Event::AttemptStarted(_) => {}
            other => panic!("{other:?} came after {seen:?}"),
        }
    }
}

#[tokio::test]
async fn a_connection_that_closes_with_its_reply_leaves_no_task() {
    let head = HEAD.replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n");
    let reply = [&head, &chunks_of(&words(3)), &chunk(&finish(CHAT, "stop")), LAST_CHUNK].concat();
    let runtime = bursting(reply, Then::HangUp).await.runtime();
    let alive = || Handle::current().metrics().num_alive_tasks();
    let before = alive();
    for _ in 0..50 {
        answer(&streamed(&runtime).await.result);
    }
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(alive() <= before, "{} tasks are left of {before}", alive());
}
