use std::fs;

use remount::testing::Reply;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::rig::{Rig, finish, until};

fn mark() -> Reply {
    Reply::call("exec", json!({"command": "echo ran >> marks"}))
}

fn marks(rig: &Rig) -> usize {
    fs::read_to_string(rig.path("workspace/marks")).map_or(0, |marks| marks.lines().count())
}

#[test]
fn an_approved_call_runs_once_where_it_was_asked_for() {
    let mut rig = Rig::new();
    let _a = rig.provider("a", [mark(), Reply::call("exec", json!({"command": "rm marks"})), Reply::text("Done.")]);
    rig.run(&["run", "go", "--session", "s", "--tools", "exec", "--ask", "exec"]).exits(3).notes("remount resume s");
    let listed = rig.run(&["turns", "--json"]).json();
    let id = listed["turns"][0]["pending"][0]["id"].as_str().unwrap();
    rig.run(&["turns"]).prints("s: awaiting approval").prints("echo ran >> marks");
    rig.run(&["session", "list"]).prints("awaiting approval");
    rig.run(&["resume", "s", "--approve", id, "--tenant", "other"]).exits(1).notes("no call");
    rig.run(&["resume", "s", "--approve", id]).exits(1).notes("needs the tool exec");

    let mut elsewhere = rig.command(&["resume", "s", "--tools", "exec"]);
    finish(elsewhere.current_dir(rig.path("")).spawn().unwrap()).exits(3).notes("rm marks");
    let listed = rig.run(&["turns", "--json"]).json();
    let next = listed["turns"][0]["pending"][0]["id"].as_str().unwrap();
    rig.run(&["resume", "s", "--tools", "exec", "--deny", next]).exits(0).prints("Done.");
    rig.run(&["resume", "s", "--tools", "exec"]).exits(1).notes("no unfinished turn");
    assert_eq!(marks(&rig), 1);
}

#[test]
fn a_killed_turn_is_open_and_an_interrupted_one_is_not() {
    for (signal, open) in [(Signal::KILL, 1), (Signal::INT, 0)] {
        let mut rig = Rig::new();
        let a = rig.provider("a", [mark(), Reply::empty().stall(), Reply::text("Done.")]);
        let mut child = rig.command(&["run", "go", "--session", "s", "--tools", "exec"]).spawn().unwrap();
        until("the model has the result", || (a.requests().len() == 2).then_some(()));
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        assert_eq!(rig.run(&["turns", "--json"]).json()["turns"].as_array().unwrap().len(), open);
        rig.run(&["resume", "s", "--tools", "exec"]).exits(0).prints("Done.");
        assert_eq!(marks(&rig), 1);
    }
}
