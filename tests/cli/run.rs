use std::{
    fs::{self, File},
    process::Stdio,
};

use remount::testing::Reply;
use serde_json::json;

use crate::rig::{Rig, finish, throttled};

#[test]
fn stdout_holds_the_reply_and_stderr_the_fallback() {
    let mut rig = Rig::new();
    let _providers = [rig.provider("a", [throttled()]), rig.provider("b", [Reply::text("Hello.")])];
    let ran = rig.run(&["run", "hi"]).exits(0).notes("a/m on pi failed: rate_limit").notes("falling back to b/m");
    assert_eq!(ran.stdout, "Hello.\n");
}

#[test]
fn a_failed_attempts_text_never_enters_a_pipe() {
    let mut rig = Rig::new();
    let _providers =
        [rig.provider("a", [Reply::text("The answer").end_early()]), rig.provider("b", [Reply::text("Two.")])];
    assert_eq!(rig.run(&["run", "hi"]).exits(0).stdout, "Two.\n");
}

#[test]
fn a_failed_attempts_text_is_cut_from_a_file_that_holds_nothing_else_after_it() {
    let mut rig = Rig::new();
    let _providers =
        [rig.provider("a", [Reply::text("Wrong 答").end_early()]), rig.provider("b", [Reply::text("Two.")])];
    let path = rig.path("out");
    let run = |stdout: File, stderr: Stdio| {
        let ran = finish(rig.command(&["run", "hi"]).stdout(stdout).stderr(stderr).spawn().unwrap()).exits(0);
        (fs::read_to_string(&path).unwrap(), ran)
    };
    let (text, ran) = run(File::create(&path).unwrap(), Stdio::piped());
    assert_eq!(text, "Two.\n");
    ran.notes("removed the last 7 characters");
    assert_eq!(run(File::options().append(true).open(&path).unwrap(), Stdio::piped()).0, "Two.\nTwo.\n");

    let shared = File::create(&path).unwrap();
    let (text, _) = run(shared.try_clone().unwrap(), shared.into());
    assert!(text.starts_with("Wrong 答\na/m on pi failed") && text.contains("disregard"), "{text}");
}

#[test]
fn a_model_on_the_command_line_that_cannot_run_is_a_warning() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::text("Fine.")]);
    rig.config["providers"]["bare"] = json!({});
    let words = ["run", "hi", "--json", "--model", "nowhere/m", "--fallback", "a/m", "--fallback", "bare/m"];
    rig.run(&words).exits(0).notes("unknown provider `nowhere`").notes("give the provider a baseUrl");
}

#[test]
fn stderr_tells_of_a_compacted_view_and_of_a_retry_that_need_not_wait() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::text("Fine."), Reply::text("Fine."), Reply::error(503, "Down")]);
    rig.config["providers"]["a"]["contextTokens"] = 100.into();
    rig.config["agents"]["defaults"]["compaction"]["summarize"] = false.into();
    rig.config["failover"]["maxRetries"] = 0.into();
    assert_eq!(rig.run(&["run", &"word ".repeat(200), "--session", "s"]).exits(0).stderr, "");
    rig.run(&["run", "hi", "--session", "s", "--json"]).exits(0).notes("a/m saw a compacted conversation");
    rig.run(&["run", "hi"]).exits(1).notes("a retry could work right away");
}

#[test]
fn dotenv_files_fill_gaps_but_the_current_folder_steers_no_program() {
    let mut rig = Rig::new();
    let a = rig.provider("a", [Reply::text("Fine.")]);
    rig.config["providers"]["a"]["apiKey"] = "${ONE}-${TWO}-${CODEX_HOME}".into();
    let mut command = rig.command(&["run", "hi", "--config", "../elsewhere.json"]);
    fs::write(rig.path("elsewhere.json"), rig.config.to_string()).unwrap();
    fs::write(rig.path("workspace/.env"), "ONE=here\nCODEX_HOME=here").unwrap();
    fs::write(rig.path(".openclaw/.env"), "ONE=home\nTWO=home\nCODEX_HOME=home").unwrap();
    finish(command.spawn().unwrap()).exits(0);
    assert_eq!(a.requests()[0].key(), Some("here-home-home"));
}

#[test]
fn a_provider_cannot_write_escapes_or_lines_into_diagnostics() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::error(401, "bad\u{1b}]0;title\u{7}\u{9b}2J\nerror: forged")]);
    let ran = rig.run(&["run", "hi"]).exits(1).notes("forged");
    assert!(!ran.stderr.contains(['\u{1b}', '\u{7}', '\u{9b}']) && !ran.stderr.contains("\nerror"), "{ran:?}");
}

#[test]
fn a_closed_stdout_loses_no_turn() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::text("Kept.")]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = finish(rig.command(&["run", "hi", "--session", "s"]).stdout(writer).spawn().unwrap()).exits(0);
    assert_eq!(ran.stderr, "");
    rig.run(&["session", "show", "s"]).prints("Kept.");
}

#[test]
fn the_prompt_comes_from_stdin_within_its_limit() {
    let mut rig = Rig::new();
    let a = rig.provider("a", [Reply::text("Fine.")]);
    rig.config["failover"] = json!({"limits": {"promptBytes": 100}});
    let piped = |text: &str| {
        fs::write(rig.path("prompt"), text).unwrap();
        finish(rig.command(&["run", "-"]).stdin(File::open(rig.path("prompt")).unwrap()).spawn().unwrap())
    };
    piped("\u{feff}你好").exits(0);
    piped(&"x".repeat(101)).exits(2).notes("promptBytes");
    piped(" \n").exits(2).notes("empty");
    assert_eq!(a.requests().iter().map(|request| request.user_texts().concat()).collect::<Vec<_>>(), ["你好"]);
}

#[test]
fn a_repeat_prints_the_stored_reply() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::text("First."), Reply::text("Second.")]);
    for _ in 0..2 {
        assert_eq!(rig.run(&["run", "hi", "--session", "s", "--idempotency-key", "k"]).exits(0).stdout, "First.\n");
    }
}

#[test]
fn bad_usage_is_named_and_asks_no_model() {
    let mut rig = Rig::new();
    rig.run(&["run", "hi"]).exits(2).notes("no model is configured");
    let a = rig.provider("a", [Reply::text("Fine.")]);
    fs::write(rig.path("workspace/notes.txt"), "text").unwrap();
    for (flag, value, cause) in [
        ("--tools", "read,fly", "fly"),
        ("--idempotency-key", "k", "--session"),
        ("--agent", "nobody", "nobody"),
        ("--image", "notes.txt", "not a PNG"),
        ("--workspace", "notes.txt", "not a folder"),
        ("--config", "absent.json", "absent.json"),
        ("--state", "mysql://me:hunter2@127.0.0.1", "redis://"),
    ] {
        assert!(!rig.run(&["run", "hi", flag, value]).exits(2).notes(cause).stderr.contains("hunter2"));
    }
    assert!(a.requests().is_empty());
}

#[test]
fn a_damaged_store_stops_the_run_and_is_left_as_it_was() {
    let mut rig = Rig::new();
    let a = rig.provider("a", [Reply::text("Fine.")]);
    let (file, junk) = (rig.path("workspace/remount.sqlite"), "not a database ".repeat(100));
    fs::write(&file, &junk).unwrap();
    let ran = rig.run(&["run", "hi", "--state", ".", "--json"]).exits(1).notes("remount.sqlite");
    assert_eq!(ran.json()["stopReason"], "host_error");
    assert_eq!((fs::read_to_string(file).unwrap(), a.requests().len()), (junk, 0));
}

#[test]
fn the_configuration_and_rust_log_both_set_the_harness_log() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [Reply::text("Fine.")]);
    let with_log = |rig: &Rig, filter| finish(rig.command(&["run", "hi"]).env("RUST_LOG", filter).spawn().unwrap());
    with_log(&rig, "agents/harness=debug").notes("agent harness selected");
    rig.config["claw.log.level.harness"] = "debug".into();
    rig.run(&["run", "hi"]).notes("agent harness selected");
    assert_eq!(with_log(&rig, "agents/harness=off").stderr, "");
}

#[test]
fn with_a_schema_stdout_holds_the_output_alone() {
    let mut rig = Rig::new();
    let _provider = rig.provider("a", [Reply::text("Here:\n```json\n{\"errors\": 127}\n```")]);
    let (path, schema) =
        (rig.path("schema.json"), "\u{feff}{\"type\": \"object\",\r\n \"required\": [\"errors\"]}\r\n");
    let run = || rig.run(&["run", "count", "--schema", path.to_str().unwrap()]);
    let utf16: Vec<_> = schema.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [schema.as_bytes(), &utf16] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(run().exits(0).stdout, "{\"errors\":127}\n");
    }
    fs::write(&path, "type: object").unwrap();
    run().exits(2).notes("schema.json: this is not JSON");
    rig.run(&["run", "pay", "--tool-choice", "exec"]).exits(1).notes("not offered exec");
}
