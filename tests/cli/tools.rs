use std::{fs, os::unix::fs::symlink, process::Command};

use remount::testing::Reply;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::rig::{Rig, finish, until};

/// What the model is told after it makes this one call.
fn told(rig: &mut Rig, tool: &str, arguments: Value) -> String {
    rig.config = json!({});
    let a = rig.provider("a", [Reply::call(tool, arguments), Reply::text("Done.")]);
    rig.config["providers"]["a"]["apiKey"] = "${ODD_NAME}".into();
    let mut command = rig.command(&["run", "go", "--tools", "read,write,exec"]);
    command.env("ODD_NAME", a.key()).env("GROQ_API_KEY", "gsk-unused").env("HARMLESS", "kept");
    finish(command.spawn().unwrap()).exits(0);
    a.requests()[1].tool_results().concat()
}

/// A killed process that nobody reaps stays listed, as a zombie.
fn has_ended(pid: &str) -> Option<()> {
    let state = match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(") ").next()?.to_owned(),
        Err(_) if cfg!(target_os = "linux") => String::new(),
        Err(_) => String::from_utf8(Command::new("ps").args(["-o", "stat=", "-p", pid]).output().ok()?.stdout).ok()?,
    };
    (state.trim().is_empty() || state.trim().starts_with('Z')).then_some(())
}

#[test]
fn files_are_written_and_read_in_the_workspace() {
    let mut rig = Rig::new();
    told(&mut rig, "write", json!({"path": "top.txt", "content": "top"}));
    told(&mut rig, "write", json!({"path": "new/深.txt", "content": "héllo"}));
    let absolute = rig.path("workspace/new/深.txt");
    assert_eq!(told(&mut rig, "read", json!({"path": absolute})), "héllo");
    assert_eq!(told(&mut rig, "read", json!({"path": "new/../top.txt"})), "top");
    assert!(told(&mut rig, "read", json!({"path": "new"})).contains("not a regular file"));
}

#[test]
fn no_path_leaves_the_workspace() {
    let mut rig = Rig::new();
    let outside = rig.path("outside.txt");
    fs::write(&outside, "private").unwrap();
    symlink(&outside, rig.path("workspace/link")).unwrap();
    symlink("..", rig.path("workspace/up")).unwrap();
    symlink("../created.txt", rig.path("workspace/dangling")).unwrap();
    for path in ["../outside.txt", outside.to_str().unwrap(), "link", "up/outside.txt", "dangling"] {
        for tool in ["read", "write"] {
            let result = told(&mut rig, tool, json!({"path": path, "content": "changed"}));
            assert!(result.contains("outside the workspace"), "{tool} {path}: {result}");
        }
    }
    assert!(fs::read_to_string(outside).unwrap() == "private" && !rig.path("created.txt").exists());
}

#[test]
fn a_long_file_is_read_in_pages_of_whole_characters() {
    let mut rig = Rig::new();
    fs::write(rig.path("workspace/long"), "漢".repeat(100_000)).unwrap();
    let first = told(&mut rig, "read", json!({"path": "long"}));
    assert!(first.ends_with("offset 262143.]"));
    let both = first + &told(&mut rig, "read", json!({"path": "long", "offset": 262_143}));
    assert_eq!(both.matches('漢').count(), 100_000);
}

#[test]
fn a_page_does_not_end_inside_a_key() {
    let (mut rig, key) = (Rig::new(), "sk-made-up-0123456789abcdef");
    fs::write(rig.path("workspace/long"), format!("{}\nKEY={key}\n", "x".repeat((256 << 10) - key.len()))).unwrap();
    let read_from = |offset: usize| Reply::call("read", json!({"path": "long", "offset": offset}));
    let next_page = (256 << 10) - key.len() + 1;
    let a = rig.provider("a", [read_from(0), read_from(next_page), Reply::text("Done.")]);
    rig.config["providers"]["a"]["apiKey"] = key.into();
    rig.run(&["run", "go", "--tools", "read"]).exits(0);
    let pages = a.requests()[2].tool_results();
    assert!(pages[0].ends_with(&format!("offset {next_page}.]")) && !pages[0].contains("sk-made"));
    assert_eq!(pages[1], "KEY=[redacted]\n");
}

#[test]
fn a_command_has_no_stdin_and_no_keys() {
    let seen = told(&mut Rig::new(), "exec", json!({"command": "cat; env; echo oops >&2; exit 3"}));
    assert!(seen.contains("HARMLESS=kept") && seen.ends_with("oops\n[exit status: 3]"), "{seen}");
    assert!(!seen.contains("ODD_NAME") && !seen.contains("GROQ_API_KEY"), "{seen}");
}

#[test]
fn a_flood_of_output_keeps_its_ends() {
    let seen = told(&mut Rig::new(), "exec", json!({"command": "echo first; yes | head -c 20000000; echo last"}));
    assert!(seen.starts_with("first") && seen.ends_with("last\n") && seen.contains("bytes left out"));
    assert!(seen.len() < 200_000);
}

#[test]
fn a_background_process_neither_holds_the_command_nor_outlives_it() {
    for wrapper in ["", "timeout 600", "setsid"] {
        let line = format!("{wrapper} sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do :; done; cat pid");
        let pid = told(&mut Rig::new(), "exec", json!({"command": line}));
        assert!(pid.trim().parse::<u32>().is_ok(), "{pid}");
        until("the process ends", || has_ended(pid.trim()));
    }
}

#[test]
fn a_signal_stops_the_command_and_journals_it() {
    for (signal, mode) in [(Signal::INT, None), (Signal::TERM, Some("--json"))] {
        let mut rig = Rig::new();
        let a = rig.provider("a", [Reply::call("exec", json!({"command": "sleep 600 & echo $! > pid; wait"}))]);
        let child = rig.command(&["run", "go", "--session", "s", "--tools", "exec"]).args(mode).spawn().unwrap();
        let pid =
            until("it runs", || fs::read_to_string(rig.path("workspace/pid")).ok().filter(|pid| pid.ends_with('\n')));
        kill_process(Pid::from_child(&child), signal).unwrap();
        finish(child).exits(130).notes("interrupted");
        until("the process ends", || has_ended(pid.trim()));
        rig.run(&["session", "show", "s"]).prints("outcome unknown");
        assert_eq!(a.requests().len(), 1);
    }
}

#[test]
fn a_command_does_not_outlive_a_killed_cli_or_a_closed_terminal() {
    for signal in [Signal::KILL, Signal::HUP] {
        let mut rig = Rig::new();
        let line = "trap '' HUP TERM; sleep 600 & echo $! > pid; wait";
        let _a = rig.provider("a", [Reply::call("exec", json!({"command": line}))]);
        let mut child = rig.command(&["run", "go", "--tools", "exec"]).spawn().unwrap();
        let pid =
            until("it runs", || fs::read_to_string(rig.path("workspace/pid")).ok().filter(|pid| pid.ends_with('\n')));
        kill_process(Pid::from_child(&child), signal).unwrap();
        // Where the tests run under `nohup`, the signal is ignored.
        child.kill().and_then(|()| child.wait()).unwrap();
        until("the process ends", || has_ended(pid.trim()));
    }
}

#[test]
fn a_command_sees_no_credential_unless_it_is_passed() {
    let by_name = "AWS_SECRET_ACCESS_KEY GITHUB_TOKEN PGPASSWORD MYSQL_PWD DB_PASS OPENAI_API_KEY2 GH_PAT SENTRY_DSN \
                   GOOGLE_APPLICATION_CREDENTIALS npm_config__authToken API_KEY_TEAM \
                   SSHPASS BW_SESSION OP_SESSION_my STRIPE_SK MNEMONIC";
    let by_value = [
        ("DATABASE_URL", "postgres://me:hidden@db/app"),
        ("SOURCE", "me:hidden@tcp(db)/app"),
        ("REMOTE", "https://hidden@git.test/repo"),
        ("STORAGE", "Server=db;Password=hidden"),
        ("FEED", "https://feed.test/?token=hidden"),
    ];
    let kept = ["SSH_AUTH_SOCK", "MAX_TOKENS", "GIT_AUTHOR_NAME", "KEYBOARD", "GIT_CONFIG_KEY_0", "NPM_TOKEN"];
    let mut rig = Rig::new();
    let a = rig.provider("a", [Reply::call("exec", json!({"command": "env"})), Reply::text("Done.")]);
    let mut command = rig.command(&["run", "go", "--tools", "exec", "--pass-env", "NPM_TOKEN"]);
    command.envs(by_name.split(' ').map(|name| (name, "hidden"))).envs(by_value);
    finish(command.envs(kept.map(|name| (name, "ssh://git@kept"))).spawn().unwrap()).exits(0);
    let seen = a.requests()[1].tool_results().concat();
    assert_eq!((seen.matches("hidden").count(), seen.matches("kept").count()), (0, kept.len()), "{seen}");
}

#[test]
fn a_sandbox_leaves_out_the_tools_that_it_forbids() {
    for (access, offered) in [(json!("rw"), &["read", "write"][..]), (json!("ro"), &["read"]), (json!(null), &[])] {
        let mut rig = Rig::new();
        let a = rig.provider("a", [Reply::text("Done.")]);
        rig.config["agents"]["entries"] =
            json!({"main": {}, "kept": {"sandbox": {"mode": "all", "workspaceAccess": access}}});
        let words = ["run", "go", "--tools", "read,write,exec", "--agent"];
        rig.run(&[&words[..], &["kept"]].concat()).exits(0).notes("exec is left out: the agent has a sandbox");
        rig.run(&[&words[..], &["main"]].concat()).exits(0);
        assert_eq!(a.requests()[0].tool_names(), offered);
        assert_eq!(a.requests()[1].tool_names().len(), 3);
    }
}

#[test]
fn reading_says_when_bytes_were_replaced() {
    let mut rig = Rig::new();
    fs::write(rig.path("workspace/old"), b"caf\xe9").unwrap();
    assert!(told(&mut rig, "read", json!({"path": "old"})).contains("not UTF-8"));
}
