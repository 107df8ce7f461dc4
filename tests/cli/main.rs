//! The `remount` binary, run as a user runs it, against providers on loopback.

#![cfg(all(unix, feature = "cli", feature = "testing"))]

mod doctor;
mod inspect;
mod rig;
mod run;
mod tls;
mod tools;
mod turns;
