use std::{fs, process::Command};

use futures::future::join_all;
use remount::{
    store::{PostgresOptions, PostgresStore, Store, StoreError},
    testing::StoreFixture,
};

use super::{no_renewals, server::Server};
use crate::support::{now, pause, pause_key, say, texts, transcript, turn};

async fn assert_refused(url: &str, options: PostgresOptions, cause: &str) {
    let error = PostgresStore::connect_with(url, options).await.unwrap_err();
    assert!(error.to_string().contains(cause), "{url}: {error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    // Nothing is to connect to it.
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = unused.local_addr().unwrap();
    for (url, cause) in [
        (format!("postgre://me:hunter2@{host}"), "must start with"),
        (format!("postgres://me:a@hunter2@{host}"), "percent-encoded"),
        (format!("postgres://me:a?hunter2=b@{host}"), "percent-encoded"),
        ("postgres://me:hunter2".into(), "port"),
        ("postgres://me:hunter2@/app".into(), "no host"),
        (format!("postgres://{host}?password=hunter2&colour=red"), "colour"),
        (format!("postgres://{host}?hunter2"), "no value"),
        (format!("postgres://me:hunter2@{host}?sslmode=always"), "verify-full"),
        (format!("postgres://me:hunter2@{host}?sslmode=verify-ca"), "sslrootcert"),
        (format!("postgres://me:hunter2@{host}?sslrootcert=absent.pem"), "cannot be read"),
        (format!("postgres://me:hunter2@{host}?durable=maybe"), "true or false"),
        (format!("postgres://me:hunter2@{host}?schema=a%22b"), "schema"),
    ] {
        assert_refused(&url, no_renewals(), cause).await;
    }
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_user_needs_its_password_and_only_its_own_schema() {
    let server = Server::start().await;
    server.sql("CREATE USER gateway PASSWORD 'hunter2@/'; CREATE SCHEMA \"Own-1\" AUTHORIZATION gateway").await;
    let url = |password| format!("postgresql://gateway:{password}@127.0.0.1:{}/postgres", server.port);
    assert_refused(&url("hunter2"), no_renewals(), "password authentication failed").await;
    assert_refused(&url("hunter2%40%2F"), no_renewals(), "permission denied").await;

    let store = PostgresStore::connect_with(&url("hunter2%40%2F"), no_renewals().with_schema("Own-1")).await.unwrap();
    assert!(!format!("{store:?}").contains("hunter2"));
    let other = server.open().await;
    let _held = other.lock(&"s".into()).await.unwrap();
    turn(&store, "s", "hi").await;
    assert_eq!((texts(&store, "s").await.len(), texts(&other, "s").await.len()), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgresql"]
async fn many_gateways_create_the_schema_at_once() {
    let server = Server::start().await;
    server.set("default_transaction_isolation", "repeatable read").await;
    let stores = join_all((0..16).map(|_| server.open())).await;
    join_all(stores.iter().map(|store| turn(store, "s", "hi"))).await;
    assert_eq!(texts(&stores[0], "s").await.len(), 16);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_newer_format_is_refused_and_left_alone() {
    let server = Server::start().await;
    let store = server.open().await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    server.sql("UPDATE remount.format SET version = 3").await;
    let errors = [
        PostgresStore::connect(&server.url()).await.unwrap_err(),
        store.read(&"s".into(), transcript()).await.unwrap_err(),
        say(&mut lock, "hi").await.unwrap_err(),
        store.swap_pause(pause_key("key"), None, Some(&pause(9)), now()).await.unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, StoreError::NewerFormat { found: 3, supported: 2 }), "{error}");
    }
    assert_eq!(server.count("remount.messages").await + server.count("remount.pauses").await, 0);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn another_programs_tables_are_left_alone() {
    let server = Server::start().await;
    server.sql("CREATE SCHEMA remount; CREATE TABLE remount.messages (text text)").await;
    let refused = PostgresStore::connect(&server.url()).await;
    assert!(matches!(refused, Err(StoreError::Damaged(_))), "{refused:?}");
    assert_eq!(server.count("pg_tables WHERE schemaname = 'remount'").await, 1);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_server_without_fsync_is_refused_unless_that_is_accepted() {
    let server = Server::start().await;
    let mut lock = server.open().await.lock(&"held".into()).await.unwrap();
    server.set("fsync", "off").await;
    assert_refused(&server.url(), no_renewals(), "fsync = on").await;
    assert!(say(&mut lock, "hi").await.unwrap_err().to_string().contains("fsync = on"));
    turn(&server.store(no_renewals().with_durable(false)).await, "s", "hi").await;
    turn(&PostgresStore::connect(&format!("{}?durable=false", server.url())).await.unwrap(), "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_standby_is_refused_or_passed_over() {
    let (mut standby, primary) = tokio::join!(Server::start(), Server::start());
    standby.put("standby.signal", b"");
    standby.restart().await;
    assert_refused(&standby.url(), no_renewals(), "connect to the primary").await;
    let both = format!("postgres://postgres@127.0.0.1:{},127.0.0.1:{}", standby.port, primary.port);
    turn(&PostgresStore::connect(&both).await.unwrap(), "s", "hi").await;
    assert_eq!(primary.count("remount.messages").await, 1);
}

#[tokio::test]
#[ignore = "needs postgresql and openssl"]
async fn each_sslmode_checks_what_it_does_in_libpq() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let certify = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.crt {more}"
        );
        let run = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder).output().unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    };
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certify("ca", "");
    certify("stranger", "");
    certify("server", &format!("{signed} -addext subjectAltName=DNS:db.test"));
    certify("gateway", signed);

    let mut server = Server::start().await;
    let port = server.port;
    let url = |host, query: &str| format!("postgres://postgres@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}");
    let trusting = |name| no_renewals().with_root_certificates(fs::read_to_string(file(name)).unwrap());
    assert_refused(&url("db.test", "sslmode=require"), no_renewals(), "does not support TLS").await;
    assert_refused(&url("db.test", ""), trusting("ca.crt"), "does not support TLS").await;

    server.sql("CREATE USER gateway SUPERUSER").await;
    server.sql("ALTER SYSTEM SET ssl = on").await;
    server.sql("ALTER SYSTEM SET ssl_ca_file = 'ca.crt'").await;
    for name in ["server.crt", "server.key", "ca.crt"] {
        server.put(name, &fs::read(file(name)).unwrap());
    }
    server.put("pg_hba.conf", b"hostssl all postgres 127.0.0.1/32 trust\nhostssl all gateway 127.0.0.1/32 cert\n");
    server.restart().await;

    let (ours, theirs) = (format!("sslrootcert={}", file("ca.crt")), format!("sslrootcert={}", file("stranger.crt")));
    let as_gateway = format!("user=gateway&sslcert={}&sslkey={}", file("gateway.crt"), file("gateway.key"));
    for (host, query, refusal) in [
        ("other.test", String::new(), None),
        ("other.test", "sslmode=require".into(), None),
        ("other.test", format!("sslmode=verify-ca&{ours}"), None),
        ("db.test", format!("sslmode=verify-full&{ours}"), None),
        ("db.test", as_gateway, None),
        ("db.test", "user=gateway".into(), Some("client certificate")),
        ("db.test", "sslmode=disable".into(), Some("no encryption")),
        ("db.test", format!("sslmode=require&{theirs}"), Some("UnknownIssuer")),
        ("db.test", format!("sslmode=verify-ca&{theirs}"), Some("UnknownIssuer")),
        ("db.test", "sslmode=verify-full".into(), Some("UnknownIssuer")),
        ("db.test", "sslrootcert=system".into(), Some("UnknownIssuer")),
        ("other.test", format!("sslmode=verify-full&{ours}"), Some("not valid for name")),
    ] {
        match refusal {
            Some(cause) => assert_refused(&url(host, &query), no_renewals(), cause).await,
            None => turn(&PostgresStore::connect(&url(host, &query)).await.unwrap(), "s", "hi").await,
        }
    }
    turn(&PostgresStore::connect_with(&url("db.test", ""), trusting("ca.crt")).await.unwrap(), "s", "hi").await;
    assert_refused(&url("other.test", ""), trusting("ca.crt"), "not valid for name").await;
}
