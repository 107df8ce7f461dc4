//! The built-in harness, through `Runtime` and over real sockets.
#![cfg(all(feature = "builtin", feature = "testing"))]

mod asks;
mod bedrock;
mod blame;
mod bursts;
mod caching;
mod calls;
mod clouds;
mod commentary;
mod connections;
mod credentials;
mod custom;
mod files;
mod gemini;
mod known_models;
mod model_policy;
mod native;
mod ollama;
mod real_model;
mod replaying;
mod replies;
mod requests;
mod rig;
mod seams;
mod settings;
mod sign_in;
mod stale;
mod streams;
mod takeover;
mod thinking;
