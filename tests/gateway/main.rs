//! The example gateway, as a process of its own on a real socket.
#![cfg(all(unix, feature = "full"))]

#[path = "../../examples/gateway/host/mod.rs"]
mod host;
mod open_turns;
mod operations;
mod process;
#[path = "../stores/redis/server.rs"]
#[expect(dead_code, reason = "the store's tests use the rest")]
mod redis_server;
mod refusals;
mod rig;
mod turns;

use clap::Parser;
use remount::testing::Reply;
use rustix::process::Signal;

/// Cargo does not build examples for a test, so the rig runs this test again to get a gateway process.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn starts_and_stops() {
    if std::env::var_os(rig::BE_THE_GATEWAY).is_some() {
        let code = host::run(host::Options::parse_from(["gateway"]), rig::equip).await;
        std::process::exit(i32::from(code != std::process::ExitCode::SUCCESS));
    }
    let mut gateway = rig::Rig::new([Reply::text("Hello.")]).start().await;
    assert_eq!(gateway.get("/health").send().await.unwrap().status(), 200);
    gateway.process.signal(Signal::INT).unwrap();
    assert!(gateway.process.exit().await.unwrap().success());
}
