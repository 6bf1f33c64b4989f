//! The real binary.

use std::{
    fs,
    process::{Output, Stdio},
    time::Duration,
};

use gitlab_contract::{Token, assumptions};
use rustix::process::{Pid, Signal, kill_process};
use sim_gitlab::{Config, Fault, Tls};
use tempfile::NamedTempFile;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::support::World;

const DEADLINE: Duration = Duration::from_secs(60);

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

fn spawn(token: &NamedTempFile, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gitlab-contract"));
    command.env_clear().args(["--group", "1", "--token-file"]).arg(token.path()).args(arguments);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

/// The exit code, and all that was printed.
async fn finish(child: Child) -> (Option<i32>, String) {
    let Output { status, stdout, stderr } = timeout(DEADLINE, child.wait_with_output()).await.unwrap().unwrap();
    (status.code(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap(), signal).unwrap();
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(DEADLINE, wait).await.unwrap();
}

/// Starts a run, and waits until its first runner exists. The reply to that create never comes.
async fn stuck_run(world: &World, token: &NamedTempFile) -> Child {
    world.sim.inject(Fault::on("POST", "/api/v4/user/runners").commit_then_hang());
    let child = spawn(token, &["--url", &world.sim.url()]);
    until(|| !world.scratch_runners().is_empty()).await;
    child
}

#[tokio::test]
async fn it_prints_a_line_for_each_assumption_over_tls_with_a_private_ca() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
    let tls = Tls { cert_pem: identity.cert.pem(), key_pem: identity.signing_key.serialize_pem() };
    let ca = file(&tls.cert_pem);
    let world = World::with(Config { tls: Some(tls), ..Config::default() }).await;
    let (token, url) = (file(format!("\u{feff}{}\r\n", world.token)), format!("{}/api/v4/", world.sim.url()));

    let (code, text) = finish(spawn(&token, &["--url", &url])).await;
    assert_eq!((code, world.sim.requests()), (Some(2), vec![]), "{text}");

    let (code, text) = finish(spawn(&token, &["--url", &url, "--ca-bundle", ca.path().to_str().unwrap()])).await;
    assert_eq!(code, Some(0), "{text}");
    assert_eq!(text.lines().filter(|line| line.starts_with("holds ")).count(), assumptions().len(), "{text}");
    assert!(text.ends_with("Nothing is left in GitLab.\n") && !text.contains(&world.token), "{text}");
    world.assert_clean();
}

#[tokio::test]
async fn it_exits_with_1_and_names_a_broken_assumption() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("GET", "*-route").reply(404, r#"{"message":"404 Not found"}"#));
    let (code, text) = finish(spawn(&file(&world.token), &["--url", &world.sim.url()])).await;
    assert_eq!(code, Some(1), "{text}");
    assert!(text.lines().any(|line| line.starts_with("BROKEN") && line.contains("unknown-route")), "{text}");
    world.assert_clean();
}

#[tokio::test]
async fn it_cleans_up_after_a_signal_in_the_middle_of_a_create() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::new("18.3").await;
        let token = file(&world.token);
        let child = stuck_run(&world, &token).await;
        send(&child, signal);
        let (code, text) = finish(child).await;
        assert!(code == Some(2) && text.contains("interrupted") && text.contains("Nothing is left"), "{text}");
        world.assert_clean();
    }
}

#[tokio::test]
async fn a_later_signal_ends_the_cleanup_and_lists_what_is_left() {
    let world = World::new("18.3").await;
    let token = file(&world.token);
    world.sim.inject(Fault::on("DELETE", "*").hang());
    let mut child = stuck_run(&world, &token).await;
    send(&child, Signal::INT);
    until(|| world.sim.requests().iter().any(|request| request.method == "DELETE")).await;
    let insist = async {
        while child.try_wait().unwrap().is_none() {
            send(&child, Signal::INT);
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(DEADLINE, insist).await.unwrap();
    let (code, text) = finish(child).await;
    assert_eq!(code, Some(2), "{text}");
    assert!(text.contains(&format!("LEFT IN GITLAB: runner {}\n", world.scratch_runners()[0])), "{text}");
    assert!(text.contains(&format!("LEFT IN GITLAB: project {} ", world.scratch_projects()[0])), "{text}");
}

#[tokio::test]
async fn it_refuses_to_start_without_an_address() {
    let token = file("unused");
    for arguments in [&[][..], &["--url", ""], &["--url", " "], &["--url", "no-scheme"]] {
        let (code, text) = finish(spawn(&token, arguments)).await;
        assert!(code == Some(2) && text.contains("--url") && !text.contains("Checking"), "{text}");
    }
}

#[test]
fn a_token_file_holds_one_word_in_utf8_or_utf16() {
    for content in [&b"t\n"[..], b"\xEF\xBB\xBFt\r\n", b"\xFF\xFEt\0\n\0", b"\xFE\xFF\0t\0\n"] {
        assert!(Token::from_file_content(content).is_ok(), "{content:?}");
    }
    for content in [&b""[..], b"\n", b"hunter2\nmore", b"\xFF\xFEt", b"hunter2\xFF"] {
        assert!(!Token::from_file_content(content).unwrap_err().to_string().contains("hunter2"), "{content:?}");
    }
}
